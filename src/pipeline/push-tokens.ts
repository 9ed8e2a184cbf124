// The tokens with which the control plane reaches its members. A member's first token can make any
// token there, so certgen needs no credential of its own. Each new token is bound to a Secret on the member, its anchor,
// and ends when that is deleted.
import pMap from "p-map";
import { explainOrRethrow, fail } from "../errors.js";
import { hasAgent } from "../fleet/list-members.js";
import { ownSecret, pushRoute, tokenRefs } from "../fleet/push-route.js";
import { Api } from "../kube/api.js";
import { CLUSTERS_AT_ONCE } from "../kube/clusters.js";
import { dataOf, describeRef, type KubeObject, refOf, secretRef } from "../kube/objects.js";
import { readServiceToken, type ServiceToken } from "../kube/service-tokens.js";
import { digest } from "../pki/digest.js";
import { base64 } from "../pki/pem.js";
import type { Warn } from "../text/logger.js";
import { span, timestamp } from "../text/time.js";
import { quote, some } from "../text/words.js";
import { digMapping, digText } from "../yaml/read.js";
import { Install } from "./install.js";
import type { Settings } from "./settings.js";
import { findTokenKeepers, type TokenKeepers } from "./token-keepers.js";

/** On the control plane's Secret: how long its tokens are to last, in seconds. */
const LIFE = "certgen/token-life";
/** There too: the endless token's Secret on the member, until that has been deleted. */
const RETIRING = "certgen/retiring";
/** There too, from the moment that it has a new token until the workloads that keep the old one have restarted. */
const UNSEEN = "certgen/token-unseen";
/** On an anchor: which of the control plane's Secrets it is for. */
const ANCHOR = "certgen/anchor";

export interface PushToken {
  readonly member: string;
  readonly secret?: string;
  /** `replace`: it never expired. `endless`: it is left so, since nobody asked. */
  readonly action: "keep" | "renew" | "replace" | "endless" | "error";
  readonly notAfter?: string | undefined;
  readonly message?: string;
}

export interface PushRequest {
  readonly member?: string | undefined;
  /** With it, endless tokens are replaced too. Without, only those that certgen made are renewed. */
  readonly ttl?: number | undefined;
  readonly renew?: boolean | undefined;
  /** Also replace those of members that have an agent. Once they are, they are renewed without this. */
  readonly pull?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
  /** How long to wait for one restart. */
  readonly timeout?: number | undefined;
}

interface PushMember {
  readonly name: string;
  readonly home: Api;
  /** The member's API, as the holder of a token. */
  readonly as: (token: string) => Api;
  readonly now: number;
  readonly warn: Warn;
  /** Throws unless the workloads that keep a token can be restarted. */
  readonly beforeReplacing: () => Promise<unknown>;
  /** Hears that a workload may still use an earlier token. */
  readonly onUnseen: () => void;
}

interface Kept {
  readonly tokens: readonly PushToken[];
  /** Ends the earlier tokens. */
  readonly retire: () => Promise<void>;
}

const tokenIn = (secret: KubeObject): string => dataOf(secret).get("token")?.toString() ?? "";

const isUnseen = (secret: KubeObject): boolean => secret.metadata.annotations?.[UNSEEN] !== undefined;

function claimsIn(secret: KubeObject): ServiceToken {
  return (
    readServiceToken(tokenIn(secret)) ??
    fail("token", "It holds no service account's token.", "Join the member again.", describeRef(refOf(secret)))
  );
}

async function replaceToken(member: PushMember, admin: Api, secret: KubeObject, seconds: number): Promise<KubeObject> {
  const { namespace, account, secret: former, lifetime } = claimsIn(secret);
  const labels = { [ANCHOR]: String(secret.metadata.uid) };
  // Named after the token that it replaces, so that a renewal which keeps failing makes only one.
  const name = `certgen-token-${digest([secret.metadata.uid, tokenIn(secret)]).slice(0, 10)}`;
  const anchor =
    (await admin.get(secretRef({ namespace, name }))) ??
    (await admin.create({ apiVersion: "v1", kind: "Secret", metadata: { name, namespace, labels } }));
  const spec = {
    expirationSeconds: seconds,
    boundObjectRef: { apiVersion: "v1", kind: "Secret", name: anchor.metadata.name, uid: anchor.metadata.uid },
  };
  const route = await admin.route(
    "create",
    { apiVersion: "v1", kind: "ServiceAccount", namespace, name: account },
    "token",
  );
  const token =
    digText(await admin.transport.send({ ...route, method: "POST", body: { spec } }), "status", "token") ?? "";
  const { notBefore = 0, notAfter = Infinity } = readServiceToken(token)?.lifetime ?? {};
  if (notAfter - notBefore < seconds * 1000)
    member.warn(
      `${member.name} gave a token that lasts ${span(notAfter - notBefore)}, and not ${span(seconds * 1000)}: see its --service-account-max-token-expiration. It must be renewed within that time, or the member be joined again.`,
    );
  // Only a token that works takes the old one's place.
  await member.as(token).transport.send({ method: "GET", path: "/api", action: "use the new token" });
  const annotations = {
    ...secret.metadata.annotations,
    [LIFE]: String(seconds),
    [UNSEEN]: "true",
    ...(!lifetime && former && { [RETIRING]: former }),
  };
  return member.home.replace({
    ...secret,
    metadata: { ...secret.metadata, annotations },
    data: { ...digMapping(secret, "data"), token: base64(token) },
  });
}

/** Ends every token of this Secret but the one that it holds, also those of a run that was killed. */
async function retireOthers({ home }: PushMember, admin: Api, secret: KubeObject): Promise<void> {
  const [{ namespace, secret: own }, endless] = [claimsIn(secret), secret.metadata.annotations?.[RETIRING]];
  const secrets = { apiVersion: "v1", kind: "Secret", namespace };
  const anchors = await admin.list(secrets, { labelSelector: `${ANCHOR}=${String(secret.metadata.uid)}` });
  // Another run may have stored a token of its own since.
  if ((await home.get(refOf(secret)))?.metadata.resourceVersion !== secret.metadata.resourceVersion) return;
  const born = String(anchors.find(({ metadata }) => metadata.name === own)?.metadata.creationTimestamp);
  const older = anchors.filter(({ metadata }) => metadata.name !== own && String(metadata.creationTimestamp) <= born);
  for (const each of [...older, ...(endless ? [await admin.get({ ...secrets, name: endless })] : [])])
    if (each) await admin.remove(each);
  if (endless ?? isUnseen(secret))
    await home.patch(refOf(secret), { metadata: { annotations: { [RETIRING]: null, [UNSEEN]: null } } });
}

function actionOf(changes: boolean, expires: boolean): PushToken["action"] {
  if (changes) return expires ? "renew" : "replace";
  return expires ? "keep" : "endless";
}

async function keepTokens(
  member: PushMember,
  secrets: readonly KubeObject[],
  { ttl, renew, dryRun }: PushRequest,
): Promise<Kept> {
  let admin = member.as(secrets[0] ? tokenIn(secrets[0]) : "");
  const results: PushToken[] = [];
  const managed: KubeObject[] = [];
  for (const held of secrets) {
    const [{ lifetime }, stored] = [claimsIn(held), Number(held.metadata.annotations?.[LIFE])];
    const seconds = ttl === undefined ? stored : Math.round(ttl / 1000);
    // At half its life, since a member whose token has expired can only be joined again.
    const isDue =
      !lifetime || renew === true || seconds !== stored || member.now > (lifetime.notBefore + lifetime.notAfter) / 2;
    const isManaged = !Number.isNaN(seconds);
    const changes = isManaged && isDue;
    if (changes) await member.beforeReplacing();
    const secret = changes && !dryRun ? await replaceToken(member, admin, held, seconds) : held;
    if (held === secrets[0]) admin = member.as(tokenIn(secret));
    if (isUnseen(secret) && !dryRun) member.onUnseen();
    if (isManaged && !dryRun) managed.push(secret);
    const notAfter = claimsIn(secret).lifetime?.notAfter;
    results.push({
      member: member.name,
      secret: secret.metadata.name,
      action: actionOf(changes, lifetime !== undefined),
      notAfter: notAfter === undefined ? undefined : timestamp(notAfter),
    });
  }
  const retire = async (): Promise<void> => {
    for (const secret of managed) await retireOthers(member, admin, secret);
  };
  return { tokens: results, retire };
}

export async function pushTokens(settings: Settings, request: PushRequest): Promise<PushToken[]> {
  const install = await Install.open(settings);
  const snapshot = await install.read();
  const { spec, now } = snapshot;
  const { source } = spec.fleet;
  if (!source?.endpointField || source.tokenFields.length === 0)
    fail(
      "profile",
      "The profile does not say where members' tokens lie.",
      "Add endpointField and tokenFields to fleet.source, or use karmada.yaml.",
    );
  const { connections } = install.settings;
  const [home, dial] = [await install.apiOf(source.cluster, snapshot), await connections.dialler()];
  const all = (await home.list(source)).filter(({ metadata }) => (request.member ?? metadata.name) === metadata.name);
  const isDue = async (object: KubeObject): Promise<boolean> => {
    if (!hasAgent(object, source)) return true;
    const [ref] = tokenRefs(source, object);
    return ref !== undefined && (request.pull ?? (await home.get(ref))?.metadata.annotations?.[LIFE] !== undefined);
  };
  const due = await pMap(all, isDue, { concurrency: 8 });
  const objects = all.filter((_, index) => due[index]);
  if (request.member !== undefined && objects.length === 0)
    fail(
      "usage",
      `${source.cluster} has no push member ${quote(request.member)}.`,
      all.length > 0 && !request.pull ? "It has an agent, so add --pull." : "Check its name, and that it has tokens.",
      "--member",
    );
  const passed = all.filter((object, index) => !due[index] && tokenRefs(source, object).length > 0);
  if (passed.length > 0 && request.ttl !== undefined)
    install.log.warn(
      `These members have an agent, and their tokens never expire: ${some(
        passed.map(({ metadata }) => metadata.name),
        200,
      )}. To replace those too, add --pull.`,
    );

  const unseen = new Set<string>();
  let keepers: Promise<TokenKeepers> | undefined;
  const beforeReplacing = (): Promise<TokenKeepers> =>
    (keepers ??= findTokenKeepers(install, snapshot, request.timeout));
  const one = async (object: KubeObject): Promise<Kept> => {
    const { name } = object.metadata;
    const secrets = await pMap(tokenRefs(source, object), async (ref) => ownSecret(object, ref, await home.get(ref)));
    const [first = fail("token", "It names no Secret with a token.", "Join the member again.")] = secrets;
    const cluster = pushRoute(source, object, first);
    if (cluster.skipTLSVerify)
      install.log.warn(
        `${name} has ${source.insecureField ?? ""} set, so its token goes to a server that is not verified.`,
      );
    const onUnseen = (): void => void unseen.add(name);
    let calls = 0;
    const as = (token: string): Api => dial(name, { cluster, user: { name, token } }, `${name} as token ${calls++}`);
    return keepTokens({ name, home, as, now, warn: install.log.warn, beforeReplacing, onUnseen }, secrets, request);
  };
  const failed = (member: string, error: unknown): PushToken => ({
    member,
    action: "error",
    message: explainOrRethrow(error),
  });
  const concurrency = connections.access.concurrency ?? CLUSTERS_AT_ONCE;
  try {
    const kept = await pMap(
      objects,
      (object) =>
        one(object).catch((error: unknown): Kept => ({
          tokens: [failed(object.metadata.name, error)],
          retire: () => Promise.resolve(),
        })),
      { concurrency },
    );
    // If they cannot be restarted, no token was replaced, and that is one error for all members.
    const found = await keepers;
    if (unseen.size > 0) await (found ?? (await beforeReplacing())).restart();
    else if (found?.names.length && request.dryRun) install.log.tell(`It would restart ${some(found.names)}.`);
    const retired = async ({ tokens, retire }: Kept): Promise<readonly PushToken[]> =>
      retire().then(
        () => tokens,
        (error: unknown) => [failed(tokens[0]?.member ?? "", error)],
      );
    return (await pMap(kept, retired, { concurrency })).flat();
  } finally {
    connections.close((key) => key.includes(" as token "));
  }
}
