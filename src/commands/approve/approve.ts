// Deciding requests: a recognizer, then a SubjectAccessReview. What no rule takes is left alone, never denied.
import pMap from "p-map";
import { explain, fail } from "../../errors.js";
import { enrollmentOf, JOINED_LABEL, specForMember } from "../../fleet/enrollment.js";
import { JOINING_MODE } from "../../fleet/modes.js";
import { approveRequest, conditionOf, REQUESTS } from "../../issuers/cluster-signer.js";
import { signingAs } from "../../issuers/held-ca.js";
import { verify } from "../../issuers/verify.js";
import type { Api } from "../../kube/api.js";
import { hasStatus, unless } from "../../kube/errors.js";
import { type KubeObject, refOf } from "../../kube/objects.js";
import { Subscriptions } from "../../kube/watch.js";
import { Install, type Settings } from "../../pipeline/install.js";
import { WatchLoop } from "../../pipeline/watch-loop.js";
import { Certificate } from "../../pki/certificate.js";
import { type KeyType, keyTypeOf } from "../../pki/keys.js";
import { base64 } from "../../pki/pem.js";
import { readRequest, type SigningRequest } from "../../pki/request.js";
import { expectedFromState } from "../../plan/expected.js";
import type { Snapshot } from "../../plan/facts.js";
import { compareManifest } from "../../plan/manifest.js";
import type { ApprovalRule } from "../../profile/spec.js";
import { materialOf } from "../../render/material.js";
import { addMetadata, renderObjects } from "../../render/objects.js";
import { put } from "../../sinks/put.js";
import { caOf, emptyState } from "../../state/state.js";
import { quote } from "../../text/words.js";
import { dig, digMapping, digText } from "../../yaml/read.js";
import { recognize } from "./recognize.js";

const RESYNC = 10_000;
/** The one subject of the watch loop. */
const ALL = "requests";

export interface Decision {
  readonly cluster: string;
  readonly name: string;
  readonly requester: string;
  readonly decision: "approved" | "signed" | "ignored" | "error";
  readonly rule?: string | undefined;
  readonly reason: string;
}

interface Session extends Snapshot {
  readonly install: Install;
  readonly api: Api;
  readonly cluster: string;
  readonly dryRun: boolean;
}

/** The review names the member, so a permission can be bound to that one name. */
async function mayAsk(
  { api }: Session,
  { permission }: ApprovalRule,
  object: KubeObject,
  name: string,
): Promise<boolean> {
  const { username: user, groups, uid, extra } = digMapping(object, "spec");
  const resourceAttributes = {
    group: "certificates.k8s.io",
    version: "*",
    resource: "certificatesigningrequests",
    subresource: permission,
    verb: "create",
    name,
  };
  const review = await api.create({
    apiVersion: "authorization.k8s.io/v1",
    kind: "SubjectAccessReview",
    metadata: { name: "" },
    spec: { user, groups, uid, extra, resourceAttributes },
  });
  return dig(review, "status", "allowed") === true;
}

async function grant(session: Session, member: string): Promise<void> {
  const { install, api, cluster, spec, vars, before } = session;
  const state = before ?? emptyState(spec.name);
  const { outputs } = specForMember(install.profile, vars, enrollmentOf(spec), member, JOINING_MODE);
  for (const output of outputs.filter(
    (each) => each.kind === "manifest" && each.member === member && each.cluster === cluster,
  )) {
    const material =
      materialOf(state, output.holds) ??
      fail("state-missing", `${output.name} needs the install's state.`, "Pass --state.");
    for (const object of renderObjects(output, material)) {
      const held = await api.get(refOf(object));
      const wanted = addMetadata(object, { labels: { [JOINED_LABEL]: member }, annotations: {} });
      const fits =
        held &&
        (held.kind === "Namespace" ||
          compareManifest(
            wanted,
            held,
            { kind: "nothing" },
            expectedFromState(session, state, install.settings.command),
          ).action === "keep");
      if (!fits) await put(api, wanted, held).catch(held ? unless() : unless(409));
    }
  }
}

/** The certificate is for someone else's key, so it is checked and not stored. */
async function sign(
  { before, now }: Session,
  rule: ApprovalRule,
  authority: string,
  object: KubeObject,
  request: SigningRequest,
): Promise<string> {
  const state =
    before ??
    fail("state-missing", `The rule ${rule.name} signs, and there is no state.`, "Run certgen first, or pass --state.");
  const { cn, o, sans, publicKey } = request;
  const asked = Number(dig(object, "spec", "expirationSeconds") ?? Infinity) * 1000;
  const wanted = {
    cn,
    o,
    sans,
    role: rule.role,
    key: keyTypeOf(publicKey) as KeyType,
    validity: Math.min(asked, rule.validity ?? 0),
  };
  const outcome = await signingAs(state, authority, now)({ wanted, publicKey });
  if (outcome.kind !== "issued") fail("name-constraints", outcome.message, outcome.remedy);
  const ca = caOf(state, state.authorities.get(authority)?.active ?? "");
  verify(cn, { ...wanted, byRequest: false }, { certificate: new Certificate(outcome.pem), key: undefined }, [ca], now);
  return outcome.pem;
}

async function accept(
  session: Session,
  rule: ApprovalRule,
  object: KubeObject,
  request: SigningRequest,
  name: string,
): Promise<void> {
  const { api } = session;
  // Signed first, so that what we cannot sign is not left approved.
  const pem = rule.authority && (await sign(session, rule, rule.authority, object, request));
  // A renewal grants nothing: a member whose access was taken away must not get it back by asking.
  if (rule.member && !rule.self) await grant(session, name);
  const approved = conditionOf(object, "Approved")
    ? object
    : await approveRequest(api, object, `Approved by certgen under the rule ${rule.name}.`);
  if (pem)
    await api.replace(
      { ...approved, status: { ...digMapping(approved, "status"), certificate: base64(pem) } },
      "status",
    );
}

async function decide(session: Session, object: KubeObject): Promise<Pick<Decision, "decision" | "rule" | "reason">> {
  const { api, spec, cluster } = session;
  const signer = digText(object, "spec", "signerName") ?? "";
  const rules = spec.approval.filter((rule) => rule.cluster === cluster && rule.signer === signer);
  if (rules.length === 0) return { decision: "ignored", reason: `no rule is for the signer ${signer}` };
  const request = await readRequest(Buffer.from(digText(object, "spec", "request") ?? "", "base64").toString());
  if (typeof request === "string") return { decision: "ignored", reason: request };
  const reasons: string[] = [];
  // A renewal is tried first, so that it is never taken for a first request.
  for (const rule of rules.sort((a, b) => Number(b.self) - Number(a.self))) {
    const found = await recognize(rule, object, request, spec.fleet, (name) =>
      api.get({ apiVersion: "v1", kind: "Node", name }),
    );
    if (!found.fits) reasons.push(`${rule.name}: ${found.why}`);
    else if (conditionOf(object, "Approved") === undefined && !(await mayAsk(session, rule, object, found.name))) {
      reasons.push(
        `${rule.name}: the requester may not create certificatesigningrequests/${rule.permission}${found.name && ` for ${found.name}`}`,
      );
    } else {
      if (!session.dryRun) await accept(session, rule, object, request, found.name);
      return {
        decision: rule.authority === undefined ? "approved" : "signed",
        rule: rule.name,
        reason: `for ${quote(request.cn)}`,
      };
    }
  }
  return { decision: "ignored", reason: reasons.join("; ") };
}

/** `settled` holds the requests that were left alone, which a watch need not judge again at every event. */
async function decideAll(session: Session, settled: Set<unknown>): Promise<Decision[]> {
  const ours = new Set(
    session.spec.approval.flatMap(({ authority, signer }) => (authority === undefined ? [] : signer)),
  );
  const open = (await session.api.list(REQUESTS)).filter((object) => {
    if (
      conditionOf(object, "Denied") ||
      conditionOf(object, "Failed") ||
      dig(object, "status", "certificate") ||
      settled.has(object.metadata.resourceVersion)
    )
      return false;
    return conditionOf(object, "Approved") === undefined || ours.has(digText(object, "spec", "signerName") ?? "");
  });
  const one = async (object: KubeObject): Promise<Decision> => {
    const about = {
      cluster: session.cluster,
      name: object.metadata.name,
      requester: digText(object, "spec", "username") ?? "",
    };
    const outcome = await decide(session, object).catch((error: unknown) =>
      hasStatus(error, 409, 404)
        ? ({ decision: "ignored", reason: "someone else changed it meanwhile" } as const)
        : ({ decision: "error", reason: explain(error) } as const),
    );
    if (outcome.decision === "ignored") settled.add(object.metadata.resourceVersion);
    return { ...about, ...outcome };
  };
  return pMap(open, one, { concurrency: 16 });
}

async function openSessions(settings: Settings, dryRun = false): Promise<Session[]> {
  const install = await Install.open(settings);
  const snapshot = await install.read();
  const names = [...new Set(snapshot.spec.approval.map(({ cluster }) => cluster))].filter((cluster) =>
    install.includes(cluster),
  );
  if (names.length === 0)
    fail(
      "profile",
      "The profile has no approval rules for these clusters.",
      "Add an approval section, or use karmada.yaml or nodes.yaml.",
    );
  const clusters = await settings.connections.clusters(snapshot.spec, { only: names });
  return names.map((cluster) => ({
    ...snapshot,
    install,
    cluster,
    api: clusters.api(cluster),
    dryRun,
  }));
}

export async function approve(settings: Settings, dryRun?: boolean): Promise<Decision[]> {
  const sessions = await openSessions(settings, dryRun);
  return (await Promise.all(sessions.map((session) => decideAll(session, new Set())))).flat();
}

export async function approveAndWatch(
  settings: Settings,
  dryRun: boolean | undefined,
  signal: AbortSignal,
): Promise<void> {
  const { log, clock } = settings;
  const [loop, subscriptions, settled] = [new WatchLoop(clock, log), new Subscriptions(log.warn), new Set<unknown>()];
  let [cleared, started] = [clock.now(), false];
  async function round(): Promise<void> {
    // A permission may have been granted since.
    if (clock.now() - cleared >= RESYNC) {
      settled.clear();
      cleared = clock.now();
    }
    const sessions = await openSessions(settings, dryRun);
    started = true;
    const onChange = (): void => loop.schedule(ALL);
    subscriptions.update(
      sessions.map(({ cluster, api }) => ({
        cluster,
        collection: REQUESTS,
        selectors: {},
        connect: () => api,
        onChange,
      })),
    );
    const decisions = await Promise.all(sessions.map((session) => decideAll(session, settled)));
    for (const { name, requester, decision, rule, reason } of decisions.flat()) {
      const say = decision === "error" ? log.warn : decision === "ignored" || dryRun ? log.note : log.tell;
      say(`${decision} ${name} from ${requester}${rule ? ` by ${rule}` : ""}: ${reason}`);
    }
    loop.succeeded(ALL);
    loop.schedule(ALL, RESYNC);
  }
  loop.schedule(ALL);
  await loop.run({ round, isFatal: () => !started }, signal).finally(() => subscriptions.stop());
}
