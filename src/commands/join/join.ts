// On the member: the same pipeline, narrowed to this member's one certificate, with the control plane as its signer.
import { join as joinPath } from "node:path";
import type { JoinOptions } from "../../enrollment/types.js";
import { CertgenError, explain, fail } from "../../errors.js";
import { enrollmentOf, specForMember } from "../../fleet/enrollment.js";
import { trusting } from "../../issuers/mirror.js";
import type { Api } from "../../kube/api.js";
import { wantsLive } from "../../kube/options.js";
import { hasStatus } from "../../kube/transport.js";
import { pause } from "../../kube/watch.js";
import { Install, type Logger, loggerOf, type Role } from "../../pipeline/install.js";
import { type Certificate, readCertificate, renewalTime } from "../../pki/certificate.js";
import { digest } from "../../pki/digest.js";
import { expand, installName } from "../../profile/expand.js";
import { HTTPS_URL } from "../../profile/fields.js";
import { loadProfile, type Profile } from "../../profile/load.js";
import type { CertificateSpec, Spec } from "../../profile/spec.js";
import type { SetVars } from "../../profile/vars.js";
import type { Report } from "../../report/report.js";
import { caOf, emptyState, type State } from "../../state/state.js";
import { MINUTE } from "../../text/time.js";
import { quote } from "../../text/words.js";
import { applyRound } from "../apply/apply.js";
import { generateWith } from "../generate.js";
import { currentTrust, dial, discover, type Endpoint, parseHash, parseToken, type Token } from "./discovery.js";

export interface Joined {
  readonly report: Report;
  /** When to run again at the latest. */
  readonly due: number;
}

function memberSpec(
  profile: Profile,
  vars: SetVars,
  member: string,
  name: string,
  server: string,
  requester: string | undefined,
): Spec {
  const enrollment = enrollmentOf(expand(profile, vars));
  const whole = specForMember(profile, vars.values, enrollment, member, "pull");
  const { authority, signer } = enrollment;
  const listed =
    whole.certificates.get(`${enrollment.component}/${member}`) ??
    fail("profile", `${enrollment.component} gives ${member} no certificate.`, "Check its modes.");
  const outputs = whole.outputs.filter(({ holds }) => holds.kind === "certificate" && holds.certificate === listed);
  const dialled = { context: "default", ...outputs[0]?.kubeconfig, server, trust: authority };
  const certificate: CertificateSpec = {
    ...listed,
    byRequest: true,
    requester,
    file: listed.component,
    kubeconfig: { ...dialled, file: `${listed.component}.kubeconfig` },
  };
  const source = {
    kind: "signer",
    name: signer,
    cluster: member,
    approve: false,
    ca: undefined,
    timeout: undefined,
  } as const;
  return {
    ...whole,
    name,
    defaultCluster: member,
    clusters: [member],
    members: new Map(),
    authorities: new Map([[authority, { name: authority, file: "ca", source, where: listed.where }]]),
    keyPairs: new Map(),
    certificates: new Map([[certificate.id, certificate]]),
    outputs: outputs.map((output) => ({
      ...output,
      kubeconfig: output.kubeconfig && dialled,
      holds: { kind: "certificate", certificate, authority },
    })),
    bundleTargets: [],
    adoption: { secrets: [], from: [] },
    warnings: [],
  };
}

/** What state already trusts is used while it works. The token and the hash are for the first time, and for starting over. */
async function learnTrust(
  endpoint: Endpoint,
  known: readonly Certificate[],
  token: Token | undefined,
  hashes: readonly string[],
): ReturnType<typeof currentTrust> {
  const first = async (): ReturnType<typeof currentTrust> => {
    if (token === undefined || hashes.length === 0) notJoined();
    return currentTrust(endpoint, await discover(endpoint, token, hashes));
  };
  if (known.length === 0) return first();
  return currentTrust(endpoint, known).catch((error: unknown) => {
    if (token && hashes.length > 0 && hasStatus(error, 0)) return first();
    throw error;
  });
}

export async function joinOnce(
  options: JoinOptions,
  log: Logger = loggerOf(options.onNotice),
  roundWait?: number,
): Promise<Joined> {
  const { member, outDir = "out" } = options;
  const token = options.token === undefined ? undefined : parseToken(options.token);
  const hashes = (options.caHashes ?? []).map(parseHash);
  if (options.server !== undefined && HTTPS_URL.parse(options.server) === undefined)
    fail("usage", `${quote(options.server)} is not an https URL.`, HTTPS_URL.remedy(""), "--server");
  const profile = loadProfile(options.profile);
  specForMember(profile, new Map(), enrollmentOf(expand(profile)), member, "pull");
  const long = `${installName(profile)}-${member}`;
  const name = long.length > 63 ? `${long.slice(0, 54)}-${digest(long).slice(0, 8)}` : long;

  // These are learnt below, from state and from the control plane.
  const link: { server: string; api?: Api; requester?: string | undefined } = { server: "" };
  const role: Role = {
    name,
    expand: (vars) => memberSpec(profile, vars, member, name, link.server, link.requester),
    signer: () => link.api,
    state: (state) => state,
  };
  const install = await Install.open(options, log, role);
  const before = await install.store.read();
  const server = options.server ?? before?.server ?? notJoined();
  link.server = server;
  const endpoint = { server, timeout: options.requestTimeout };
  const [wanted] = install.snapshot(before).spec.certificates.values();
  const [authority, id] = [wanted?.authority ?? "", wanted?.id ?? ""];
  const known = before?.authorities.get(authority)?.trusted.map((fingerprint) => caOf(before, fingerprint)) ?? [];
  const { cas, signer } = await learnTrust(endpoint, known, token, hashes);
  role.state = (state): State => trusting(state.server === server ? state : { ...state, server }, authority, cas);

  const { cert, key } = before?.certificates.get(id) ?? {};
  const own = readCertificate(cert ?? "");
  const usable = own !== undefined && own.isValidAt(Date.now()) && cas.some((ca) => own.isSignedBy(ca));
  if (!usable && token === undefined)
    fail("token", `${member} has no valid certificate to renew with.`, "Pass a new --token from certgen token create.");
  // Asking with a token counts as a first request, which also grants access anew.
  const bearer = !usable || options.renew ? token : undefined;
  if (token && !bearer) log.note(`${member} has its certificate, so the token is not used. With --renew it would be.`);
  link.api = dial(endpoint, cas, bearer ? { token: `${bearer.id}.${bearer.secret}` } : { cert, key });
  link.requester = bearer?.id;
  // Once the server has moved to a new CA, the old one is about to go, and our certificate with it.
  const renew = own && (options.renew || !own.isSignedBy(signer)) ? [id] : [];

  const shared = { ...options, renew, roundWait, currentContext: true };
  // An existing Secret here is the member's to replace, so state must be there before apply looks at it.
  if (before === undefined && wantsLive(options) && !options.dryRun)
    await install.store.commit(undefined, { ...role.state(emptyState(name)), revision: 1 });
  const work = wantsLive(options)
    ? applyRound(install, shared)
    : generateWith(install, { ...shared, certDir: options.certDir ?? joinPath(outDir, member) });
  const { report, run } = await work.catch((error: unknown) => {
    if (!hasStatus(error, 401) || !bearer || error.where !== `cluster ${server}`) throw error;
    fail(
      "token",
      `The server refused the token ${bearer.id}: it has expired, or was deleted.`,
      "Make a new one with certgen token create.",
    );
  });
  const stored = run.state.certificates.get(id);
  return { report, due: stored?.checked && !stored.pending ? renewalTime(stored.checked) : Date.now() + 2000 };
}

export async function join(options: JoinOptions): Promise<Report> {
  return (await joinOnce(options)).report;
}

/** Renews when due, and looks for a CA rotation every `interval`. */
export async function joinAndWatch(
  options: JoinOptions & { signal: AbortSignal; interval?: number | undefined },
): Promise<void> {
  const { signal, interval = MINUTE } = options;
  const log = loggerOf(options.onNotice);
  for (let started = false; !signal.aborted;) {
    let due = Date.now() + 5000;
    try {
      const joined = await joinOnce({ ...options, renew: options.renew && !started }, log, 10_000);
      for (const { action, name, reasons } of joined.report.secrets) {
        if (action !== "keep")
          (action === "pending" || action === "blocked" ? log.warn : log.tell)(
            [`${action} ${name}`, ...reasons.map(({ message }) => message)].join("; "),
          );
      }
      for (const { status, message } of joined.report.clusters) if (status === "unreachable") log.warn(message ?? "");
      [due, started] = [joined.due, true];
    } catch (error) {
      if (!(error instanceof CertgenError) || (!started && !["cluster", "signer"].includes(error.code))) throw error;
      log.warn(explain(error));
      if (error.code === "signer") await pause(10 * MINUTE, signal);
    }
    await pause(Math.max(Math.min(due - Date.now(), interval), 1000), signal);
  }
}

function notJoined(): never {
  fail(
    "usage",
    "This member has not joined yet.",
    "Pass --server, --token and --ca-hash, as certgen token create prints them.",
  );
}
