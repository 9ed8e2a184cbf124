// Deciding requests: a recognizer, then a SubjectAccessReview. What no rule takes is left alone, never denied.
import pMap from "p-map";
import type { ApproveOptions, Decision } from "../../enrollment/types.js";
import { CertgenError, explain, fail } from "../../errors.js";
import { enrollmentOf, JOINED_LABEL, specForMember } from "../../fleet/enrollment.js";
import { signRequest } from "../../issuance/certificates.js";
import { approveRequest, conditionOf, REQUESTS } from "../../issuers/cluster-signer.js";
import type { Api } from "../../kube/api.js";
import { Clusters } from "../../kube/clusters.js";
import { type KubeObject, refOf } from "../../kube/objects.js";
import { hasStatus, unless } from "../../kube/transport.js";
import { Alarm, watchChanges } from "../../kube/watch.js";
import { Install, type Snapshot } from "../../pipeline/install.js";
import { base64 } from "../../pki/pem.js";
import { readRequest, type Request } from "../../pki/request.js";
import { expectedFromState } from "../../plan/expected.js";
import { compareManifest } from "../../plan/manifest.js";
import type { ApprovalRule } from "../../profile/spec.js";
import { materialOf } from "../../render/material.js";
import { addMetadata, renderObjects } from "../../render/objects.js";
import { put } from "../../sinks/clusters.js";
import { emptyState } from "../../state/state.js";
import { quote } from "../../text/words.js";
import { dig, digMapping, digText } from "../../yaml/read.js";
import { recognize } from "./recognize.js";

const RESYNC = 10_000;

interface Round extends Snapshot {
  readonly install: Install;
  readonly api: Api;
  readonly cluster: string;
  readonly dryRun: boolean;
}

/** The review names the member, so a permission can be bound to that one name. */
async function mayAsk(
  { api }: Round,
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

async function grant({ install, api, cluster, spec, vars, before }: Round, member: string): Promise<void> {
  const state = before ?? emptyState(spec.name);
  const { outputs } = specForMember(install.profile, vars, enrollmentOf(spec), member, "joined");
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
          compareManifest(wanted, held, { kind: "nothing" }, expectedFromState(state)).action === "keep");
      if (!fits) await put(api, wanted, held).catch(held ? unless() : unless(409));
    }
  }
}

async function carryOut(
  round: Round,
  rule: ApprovalRule,
  object: KubeObject,
  request: Request,
  name: string,
): Promise<void> {
  const { api, before, now } = round;
  const asked = Number(dig(object, "spec", "expirationSeconds") ?? Infinity) * 1000;
  const state = (): NonNullable<typeof before> =>
    before ??
    fail("state-missing", `The rule ${rule.name} signs, and there is no state.`, "Run certgen first, or pass --state.");
  // Signed first, so that what we cannot sign is not left approved.
  const pem =
    rule.authority &&
    (await signRequest(
      state(),
      rule.authority,
      { ...request, role: rule.role, validity: Math.min(asked, rule.validity ?? 0) },
      now,
    ));
  // A renewal grants nothing: a member whose access was taken away must not get it back by asking.
  if (rule.member && !rule.self) await grant(round, name);
  const approved = conditionOf(object, "Approved")
    ? object
    : await approveRequest(api, object, `Approved by certgen under the rule ${rule.name}.`);
  if (pem)
    await api.replace(
      { ...approved, status: { ...digMapping(approved, "status"), certificate: base64(pem) } },
      "status",
    );
}

async function decide(round: Round, object: KubeObject): Promise<Pick<Decision, "decision" | "rule" | "reason">> {
  const { api, spec, cluster } = round;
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
    else if (conditionOf(object, "Approved") === undefined && !(await mayAsk(round, rule, object, found.name))) {
      reasons.push(
        `${rule.name}: the requester may not create certificatesigningrequests/${rule.permission}${found.name && ` for ${found.name}`}`,
      );
    } else {
      if (!round.dryRun) await carryOut(round, rule, object, request, found.name);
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
async function decideAll(round: Round, settled: Set<unknown>): Promise<Decision[]> {
  const ours = new Set(round.spec.approval.flatMap(({ authority, signer }) => (authority === undefined ? [] : signer)));
  const open = (await round.api.list(REQUESTS)).filter((object) => {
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
      cluster: round.cluster,
      name: object.metadata.name,
      requester: digText(object, "spec", "username") ?? "",
    };
    const outcome = await decide(round, object).catch((error: unknown) =>
      hasStatus(error, 409, 404)
        ? ({ decision: "ignored", reason: "someone else changed it meanwhile" } as const)
        : ({ decision: "error", reason: explain(error) } as const),
    );
    if (outcome.decision === "ignored") settled.add(object.metadata.resourceVersion);
    return { ...about, ...outcome };
  };
  return pMap(open, one, { concurrency: 16 });
}

async function openRounds(install: Install, options: ApproveOptions): Promise<Round[]> {
  const snapshot = install.snapshot(await install.store.read());
  const names = [...new Set(snapshot.spec.approval.map(({ cluster }) => cluster))].filter((cluster) =>
    install.includes(cluster),
  );
  if (names.length === 0)
    fail(
      "profile",
      "The profile has no approval rules for these clusters.",
      "Add an approval section, or use karmada.yaml or nodes.yaml.",
    );
  const clusters = new Clusters(options, snapshot.spec, names);
  return names.map((cluster) => ({
    ...snapshot,
    install,
    cluster,
    api: clusters.api(cluster),
    dryRun: options.dryRun === true,
  }));
}

export async function approve(options: ApproveOptions): Promise<Decision[]> {
  const rounds = await openRounds(await Install.open(options), options);
  return (await Promise.all(rounds.map((round) => decideAll(round, new Set())))).flat();
}

export async function approveAndWatch(options: ApproveOptions & { signal: AbortSignal }): Promise<void> {
  const { signal } = options;
  const install = await Install.open(options);
  const [alarm, settled, { log }] = [new Alarm(), new Set<unknown>(), install];
  let rounds = await openRounds(install, options);
  for (const [index, { api }] of rounds.entries())
    void watchChanges(() => rounds[index]?.api ?? api, REQUESTS, {}, alarm.poke, signal);
  for (let cleared = Date.now(); !signal.aborted; await alarm.sleep(RESYNC, signal)) {
    // A permission may have been granted since.
    if (Date.now() - cleared > RESYNC) {
      settled.clear();
      cleared = Date.now();
    }
    try {
      rounds = await openRounds(install, options);
      for (const { name, requester, decision, rule, reason } of (
        await Promise.all(rounds.map((round) => decideAll(round, settled)))
      ).flat()) {
        const say = decision === "error" ? log.warn : decision === "ignored" || options.dryRun ? log.note : log.tell;
        say(`${decision} ${name} from ${requester}${rule ? ` by ${rule}` : ""}: ${reason}`);
      }
    } catch (error) {
      if (!(error instanceof CertgenError)) throw error;
      log.warn(explain(error));
    }
  }
}
