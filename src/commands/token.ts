// Bootstrap tokens. Only createToken ever gives a token's secret half.
import { randomInt } from "node:crypto";
import { fail } from "../errors.js";
import { CLUSTER_INFO, parseToken } from "../fleet/bootstrap.js";
import { enrollmentOf, specForMember } from "../fleet/enrollment.js";
import { JOINING_MODE } from "../fleet/modes.js";
import { bundleSlots } from "../inventory/ca-bundles.js";
import type { Api } from "../kube/api.js";
import { undefinedOn } from "../kube/errors.js";
import { isObject, type KubeObject, refOf, secretRef } from "../kube/objects.js";
import { BOOTSTRAP_TOKEN, bootstrapTokens, type ListedToken } from "../pipeline/csr/bootstrap-tokens.js";
import { memberUser } from "../pipeline/csr/grant.js";
import { Install } from "../pipeline/install.js";
import type { Settings } from "../pipeline/settings.js";
import { type Certificate, readCertificates } from "../pki/certificate.js";
import { hostOf } from "../pki/names.js";
import { base64 } from "../pki/pem.js";
import type { Snapshot } from "../plan/facts.js";
import { baseOf } from "../profile/generations.js";
import type { EnrollmentSpec } from "../profile/spec.js";
import { renderTemplate } from "../render/template.js";
import { caOf } from "../state/state.js";
import { DAY, timestamp } from "../text/time.js";
import { shellWord } from "../text/words.js";
import { toYaml } from "../yaml/write.js";

export interface CreatedToken {
  readonly token: string;
  readonly server: string;
  readonly caHash: string;
  readonly expires: string;
  readonly command: string;
}

const ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789";

const randomText = (length: number): string =>
  Array.from({ length }, () => ALPHABET[randomInt(ALPHABET.length)]).join("");
const tokenRef = (id: string): ReturnType<typeof secretRef> =>
  secretRef({ namespace: "kube-system", name: `bootstrap-token-${id}` });

async function open(
  settings: Settings,
): Promise<{ install: Install; snapshot: Snapshot; enrollment: EnrollmentSpec; api: Api }> {
  const install = await Install.open(settings);
  const snapshot = await install.read();
  const enrollment = enrollmentOf(snapshot.spec);
  return {
    install,
    snapshot,
    enrollment,
    api: await install.apiOf(enrollment.cluster, snapshot),
  };
}

async function createIfMissing(api: Api, object: KubeObject, install: Install): Promise<KubeObject | undefined> {
  const held = await api.get(refOf(object));
  if (held === undefined && (await api.createWithNamespace(object).catch(undefinedOn(409))))
    install.log.note(`Created ${object.kind} ${object.metadata.name}.`);
  return held;
}

/** Gives the CAs that cluster-info publishes. */
async function publish(
  api: Api,
  server: string,
  cas: readonly Certificate[],
  install: Install,
): Promise<readonly Certificate[]> {
  const cluster = { server, "certificate-authority-data": base64(cas.map(({ pem }) => pem).join("")) };
  const kubeconfig = toYaml([{ apiVersion: "v1", kind: "Config", clusters: [{ name: "", cluster }] }]);
  const { apiVersion, kind, ...metadata } = CLUSTER_INFO;
  const held = await createIfMissing(api, { apiVersion, kind, metadata, data: { kubeconfig } }, install);
  const published = held ? bundleSlots(held).flatMap(({ pem }) => readCertificates(pem) ?? []) : cas;
  if (published.some((ca) => ca.fingerprint === cas[0]?.fingerprint)) return published;
  fail(
    "token",
    "cluster-info does not hold the CA that signs the server, so no member could join.",
    "Nothing was written. Check that this is the right cluster. If it is, certgen apply puts that CA there.",
    `${api.transport.cluster} at ${api.transport.server}`,
  );
}

export async function createToken(settings: Settings, member: string | undefined, ttl = DAY): Promise<CreatedToken> {
  const { install, snapshot, enrollment: common, api } = await open(settings);
  const { before: state, vars, now } = snapshot;
  const enrollment =
    member === undefined ? common : enrollmentOf(specForMember(install.profile, vars, common, member, JOINING_MODE));
  const trust = state?.authorities.get(enrollment.authority);
  const own =
    state && trust
      ? [...new Set([trust.active, ...trust.trusted])].map((id) => caOf(state, id))
      : api.transport.ownCertificates().roots;
  if (own[0] === undefined)
    fail("token", "Neither state nor the kubeconfig has the cluster's CA.", "Use a kubeconfig that holds it.");
  // Without state, the profile's default may be an address inside the cluster. Ours is known to answer.
  const server = state !== undefined || vars.size > 0 ? enrollment.server : api.transport.server;
  if (/\.svc(\.|$)/.test(hostOf(server)))
    install.log.warn(
      `${server} resolves only inside one cluster. Set an address that members reach: with a Karmada profile, --set apiserverUrl=URL.`,
    );
  const published = await publish(api, server, own, install);

  const group = member === undefined ? enrollment.group : `${enrollment.memberGroup}:${member}`;
  for (const object of renderTemplate(enrollment.template, { group, member }).filter(isObject))
    await createIfMissing(api, object, install);
  if (member === undefined)
    install.log.warn("This token can obtain any member's identity. --member NAME makes one that cannot.");
  const [id, secret, expires] = [randomText(6), randomText(16), timestamp(now + ttl)];
  const stringData = {
    "token-id": id,
    "token-secret": secret,
    expiration: expires,
    description: `Made by certgen for ${member ?? "any member"}.`,
    "usage-bootstrap-authentication": "true",
    "usage-bootstrap-signing": "true",
    "auth-extra-groups": group,
  };
  const { apiVersion, kind, ...metadata } = tokenRef(id);
  await api.create({ apiVersion, kind, metadata, type: BOOTSTRAP_TOKEN, stringData });

  const token = `${id}.${secret}`;
  const hashes = own
    .filter((ca) => published.some(({ fingerprint }) => fingerprint === ca.fingerprint))
    .map(({ keyId }) => `sha256:${keyId}`);
  // Scripts put a name in place of the last word, so the member comes after the profile.
  const user = member === undefined ? "" : (await memberUser(install, snapshot, api, member)).user.current;
  const renamed = baseOf(user) === user ? [] : ["--user", user];
  const flags = [
    "--server",
    server,
    "--token",
    token,
    "--ca-hash",
    hashes.join(),
    ...renamed,
    "--member",
    member ?? "NAME",
  ];
  const command = [settings.command(["join"], { elsewhere: true }), ...flags.map(shellWord)].join(" ");
  return { token, server, caHash: hashes[0] ?? "", expires, command };
}

export async function listTokens(settings: Settings, only: string | undefined): Promise<ListedToken[]> {
  const { api, enrollment } = await open(settings);
  const tokens = (await bootstrapTokens(api, enrollment)).map(({ token }) => token);
  return tokens.filter(({ member }) => only === undefined || member === only);
}

/** Each is a token's id, or a whole token. Gives the ids. */
export async function deleteTokens(
  settings: Settings,
  member: string | undefined,
  tokens: readonly string[],
): Promise<string[]> {
  const named = tokens.map((token) => (/^[a-z0-9]{6}$/.test(token) ? token : parseToken(token).id));
  if (named.length === 0 && member === undefined)
    fail("usage", "No token was named.", "Give its id, or --member NAME.");
  const ids = named.length > 0 ? named : (await listTokens(settings, member)).map(({ id }) => id);
  const { api, install } = await open(settings);
  for (const id of ids) {
    const secret = await api.get(tokenRef(id));
    if (secret?.type === BOOTSTRAP_TOKEN) await api.remove(secret);
    else install.log.warn(`There is no token ${id}. It may have expired.`);
  }
  return ids;
}
