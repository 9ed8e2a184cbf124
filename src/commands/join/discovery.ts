// How a newcomer learns the cluster's CA. Nothing secret is sent until the answer has passed both checks.
import { TLSSocket } from "node:tls";
import { flattenedVerify } from "jose";
import { type Clock, poll } from "../../clock.js";
import { fail } from "../../errors.js";
import { CLUSTER_INFO, type Token } from "../../fleet/bootstrap.js";
import { bundleSlots } from "../../inventory/ca-bundles.js";
import type { Api } from "../../kube/api.js";
import type { Dial } from "../../kube/clusters.js";
import { hasStatus } from "../../kube/errors.js";
import type { KubeObject } from "../../kube/objects.js";
import { proxyFor } from "../../kube/proxies.js";
import { type Certificate, readCertificate, readCertificates } from "../../pki/certificate.js";
import { leadsTo } from "../../pki/judge.js";
import { base64 } from "../../pki/pem.js";
import { digText } from "../../yaml/read.js";

/** The controller manager signs cluster-info a moment after a token appears. */
const SIGNING_DELAY = 8000;

export interface Endpoint {
  readonly server: string;
  readonly dial: Dial;
}

export function parseHash(text: string): string {
  const hex = /^sha256:([0-9a-f]{64})$/i.exec(text.trim())?.[1];
  return (
    hex?.toLowerCase() ??
    fail("usage", "The hash is malformed.", "Write sha256: and 64 hex digits, as token create prints it.", "--ca-hash")
  );
}

/**
 * `purpose` keeps a watcher's connections apart, so that each lasts from round to round.
 * With no `roots` the server is not checked, so then there must be no `user` either.
 */
export function connectTo(
  { server, dial }: Endpoint,
  purpose: string,
  roots?: readonly Certificate[],
  user: { token?: string; cert?: string; key?: string } = {},
): Api {
  const caData = roots && base64(roots.map(({ pem }) => pem).join(""));
  const credentials = roots
    ? { token: user.token, certData: user.cert && base64(user.cert), keyData: user.key && base64(user.key) }
    : {};
  const cluster = { name: "cluster", server, caData, skipTLSVerify: roots === undefined, proxyUrl: proxyFor(server) };
  return dial(server, { cluster, user: { name: "user", ...credentials } }, `control plane: ${purpose}`);
}

async function clusterInfo(api: Api): Promise<KubeObject> {
  const remedy = "certgen token create sets it up. The apiserver must allow anonymous requests.";
  const found = await api.get(CLUSTER_INFO).catch((error: unknown) => {
    if (hasStatus(error, 401, 403))
      fail("discovery", "The server does not let a newcomer read kube-public/cluster-info.", remedy);
    throw error;
  });
  return found ?? fail("discovery", "The server has no kube-public/cluster-info.", remedy);
}

/** Only the entry that the signature covers. */
function casOf(info: KubeObject): Certificate[] {
  return bundleSlots(info)
    .filter(({ field }) => field === "data.kubeconfig")
    .flatMap(({ pem }) => readCertificates(pem) ?? []);
}

async function checkSignature(info: KubeObject, jws: string, { secret }: Token): Promise<void> {
  const [header = "", , signature = ""] = jws.split(".");
  const payload = Buffer.from(digText(info, "data", "kubeconfig") ?? "").toString("base64url");
  await flattenedVerify({ protected: header, payload, signature }, Buffer.from(secret), {
    algorithms: ["HS256"],
  }).catch(() =>
    fail(
      "discovery",
      "The signature on cluster-info does not match the token, so the token was not sent.",
      "Check the token's second half, and that --server is the right cluster.",
    ),
  );
}

/** The CAs of cluster-info that a hash pins. The signature alone would let any holder of the token pose as the server. */
export async function discover(
  endpoint: Endpoint,
  token: Token,
  hashes: readonly string[],
  clock: Clock,
): Promise<Certificate[]> {
  const api = connectTo(endpoint, "discovery");
  const signatureIn = (each: KubeObject): string | undefined => digText(each, "data", `jws-kubeconfig-${token.id}`);
  const pinnedIn = (each: KubeObject): Certificate[] => casOf(each).filter(({ keyId }) => hashes.includes(keyId));
  const info = await poll(
    { clock, timeout: SIGNING_DELAY, interval: 400 },
    () => clusterInfo(api),
    (each) => pinnedIn(each).length === 0 || signatureIn(each) !== undefined,
  );
  if (pinnedIn(info).length === 0)
    fail(
      "discovery",
      "No CA of this server matches --ca-hash, so the token was not sent.",
      "Check --server, and copy the hash again from token create. Someone may be posing as the server.",
    );
  const jws =
    signatureIn(info) ??
    fail(
      "token",
      `The cluster does not know the token ${token.id}: it has expired, or was deleted.`,
      "Make a new one with certgen token create. If it is new, check that the controller manager runs bootstrapsigner.",
    );
  await checkSignature(info, jws, token);
  return pinnedIn(info);
}

/** Over a connection that `roots` vouch for: the CAs that the cluster publishes now, and the one that signs its server. */
export async function currentTrust(
  endpoint: Endpoint,
  roots: readonly Certificate[],
): Promise<{ cas: Certificate[]; serving: Certificate; info: KubeObject }> {
  const api = connectTo(endpoint, "trust", roots);
  const info = await clusterInfo(api);
  // On a connection of its own: a resumed session does not show the certificate.
  const { transport } = connectTo(endpoint, "probe", roots);
  const reply = await transport.probe({ path: "/livez", action: "get /livez" });
  const sent: Certificate[] = [];
  for (
    let link = reply.socket instanceof TLSSocket ? reply.socket.getPeerX509Certificate() : undefined;
    link;
    link = link.issuerCertificate
  )
    sent.push(...[readCertificate(link.raw) ?? []].flat());
  reply.destroy();
  transport.release();
  const cas = casOf(info);
  const serving = cas.find((ca) => sent[0] && leadsTo(sent[0], sent, [ca]));
  // A bundle that would lock us out of the very server that sent it is wrong.
  return serving
    ? { cas, serving, info }
    : fail(
        "discovery",
        "cluster-info does not hold the CA that signs the server.",
        "Run certgen apply on the control plane.",
      );
}
