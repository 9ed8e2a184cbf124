// On the member: the same pipeline, with the control plane as its signer.
import { join as joinPath } from "node:path";
import type { Clock } from "../../clock.js";
import { fail } from "../../errors.js";
import { parseToken, type Token } from "../../fleet/bootstrap.js";
import { isSignerRestarting } from "../../fleet/heartbeats.js";
import { writeReceipt } from "../../fleet/receipts.js";
import { originOf } from "../../issuers/origin.js";
import { hasStatus, undefinedOn } from "../../kube/errors.js";
import { Install } from "../../pipeline/install.js";
import { applyJob, fileSinks, type Job, modeOf, NO_SOURCES, type RunRequest } from "../../pipeline/job.js";
import { reconcile, type Reconciled } from "../../pipeline/reconcile.js";
import { RenewalScheduler } from "../../pipeline/renewal-scheduler.js";
import { ROLLOUT_TIMEOUT } from "../../pipeline/run-rollouts.js";
import type { Settings } from "../../pipeline/settings.js";
import { WatchLoop } from "../../pipeline/watch-loop.js";
import { type Certificate, readCertificates } from "../../pki/certificate.js";
import { leadsTo, whyRefused } from "../../pki/judge.js";
import { trusting } from "../../plan/trust/authorities.js";
import { HTTPS_URL } from "../../profile/fields.js";
import { baseOf, withGeneration } from "../../profile/generations.js";
import { logRound } from "../../report/log.js";
import type { Report } from "../../report/report.js";
import { caOf, type State } from "../../state/state.js";
import { MINUTE } from "../../text/time.js";
import { quote } from "../../text/words.js";
import { connectTo, currentTrust, discover, type Endpoint, parseHash } from "./discovery.js";
import { memberInstallName, memberSpec } from "./member-spec.js";

export interface JoinRequest extends RunRequest {
  readonly member: string;
  readonly user: string | undefined;
  readonly server: string | undefined;
  readonly token: string | undefined;
  readonly caHash: readonly string[] | undefined;
  readonly renew: boolean | undefined;
  readonly restart: boolean | undefined;
}

/** How long one round of a watcher waits for approval. */
const ROUND_WAIT = 10_000;

/** What state already trusts is used while it works. The token and the hash are for the first time, and for starting over. */
async function learnTrust(
  endpoint: Endpoint,
  known: readonly Certificate[],
  token: Token | undefined,
  hashes: readonly string[],
  clock: Clock,
): ReturnType<typeof currentTrust> {
  const first = async (): ReturnType<typeof currentTrust> => {
    if (token === undefined || hashes.length === 0) notJoined();
    return currentTrust(endpoint, await discover(endpoint, token, hashes, clock));
  };
  if (known.length === 0) return first();
  return currentTrust(endpoint, known).catch((error: unknown) => {
    if (token && hashes.length > 0 && hasStatus(error, 0)) return first();
    throw error;
  });
}

function notJoined(): never {
  fail(
    "usage",
    "This member has not joined yet.",
    "Pass --server, --token and --ca-hash, as certgen token create prints them.",
  );
}

/** With a kubeconfig or a context it applies to the member. Otherwise it writes to the output. */
function sinksOf(request: JoinRequest, live: boolean): Job {
  const { member, files, restart, signal } = request;
  if (live) return applyJob(request, { restart, takesOver: true });
  const sinks = fileSinks(files, "always");
  return {
    mode: "write",
    sources: NO_SOURCES,
    files: { ...sinks, certDir: sinks.certDir ?? joinPath(sinks.outDir, member) },
    signal,
  };
}

interface Watching {
  readonly interval: number;
  /** Whether to ask for a certificate from this CA now. */
  readonly mayAsk: (ca: Certificate) => boolean;
}

/** Only once its workloads have been seen to restart on these files. A control plane that takes no receipt needs none. */
async function sendReceipt(
  endpoint: Endpoint,
  namespace: string | undefined,
  { member, dryRun }: JoinRequest,
  { facts: { spec }, plan, state, report }: Reconciled,
  watching: Watching | undefined,
): Promise<void> {
  const [[{ id, authority } = { id: "", authority: "" }]] = [spec.certificates.values()];
  const { cert, key } = state.certificates.get(id) ?? {};
  const cas = (state.authorities.get(authority)?.trusted ?? []).map((each) => caOf(state, each));
  const [own, ...chain] = readCertificates(cert ?? "") ?? [];
  const issuer = own && cas.find((ca) => leadsTo(own, chain, [ca]));
  const isRunning =
    plan.consumers.length > 0 &&
    report.clusters.every(({ status }) => status === "ok") &&
    report.secrets.every(({ action }) => action !== "blocked") &&
    report.restarts.every(({ restarted }) => restarted);
  if (dryRun || !isRunning || !issuer || namespace === undefined) return;
  const receipt = {
    user: own.cn,
    notAfter: own.notAfter,
    issuer: issuer.fingerprint,
    trusted: cas.map(({ fingerprint }) => fingerprint),
  };
  const api = connectTo(endpoint, "receipt", cas, { cert, key });
  const nextWithin = watching && 2 * watching.interval + ROLLOUT_TIMEOUT;
  await writeReceipt(api, { namespace, member }, receipt, nextWithin).catch(undefinedOn(403, 404, 409));
}

async function joinOnce(settings: Settings, request: JoinRequest, watching?: Watching): Promise<Reconciled> {
  const { member } = request;
  const token = request.token === undefined ? undefined : parseToken(request.token);
  const hashes = (request.caHash ?? []).map(parseHash);
  if (request.server !== undefined && HTTPS_URL.parse(request.server) === undefined)
    fail("usage", `${quote(request.server)} is not an https URL.`, HTTPS_URL.remedy(""), "--server");
  const whole = await Install.open(settings, (profile) => memberInstallName(profile, member));
  const before = await whole.store.read();
  const server = request.server ?? before?.server ?? notJoined();
  const asking = (requester?: string): Install =>
    whole.narrowed((vars) => memberSpec(whole.profile, vars, member, server, requester));

  const { spec } = asking().snapshot(before);
  const [[authority], [id = ""]] = [spec.authorities.values(), spec.certificates.keys()];
  if (authority === undefined) throw new TypeError("A member's Spec has its one authority.");
  const base = baseOf(spec.certificates.get(id)?.cn ?? "");
  const { user } = request;
  if (user !== undefined && baseOf(user) !== base)
    fail(
      "usage",
      `${quote(user)} is not a user of ${member}.`,
      "Copy it from what certgen token create prints.",
      "--user",
    );
  const endpoint = { server, dial: await settings.connections.dialler() };
  const known = before?.authorities.get(authority.name)?.trusted.map((fingerprint) => caOf(before, fingerprint)) ?? [];
  const { cas, serving, info } = await learnTrust(endpoint, known, token, hashes, settings.clock);

  const { cert, key } = before?.certificates.get(id) ?? {};
  const [own, ...chain] = readCertificates(cert ?? "") ?? [];
  const isRenamed = user !== undefined && user !== own?.cn;
  const usable = own !== undefined && !isRenamed && whyRefused(own, chain, cas, { now: Date.now() }) === undefined;
  if (!usable && token === undefined)
    fail("token", `${member} has no valid certificate to renew with.`, "Pass a new --token from certgen token create.");
  // Asking with a token counts as a first request, which also grants access anew.
  const bearer = !usable || request.renew ? token : undefined;
  if (token && !bearer)
    settings.log.note(`${member} has its certificate, so the token is not used. With --renew it would be.`);
  const through = connectTo(
    endpoint,
    "requests",
    cas,
    bearer ? { token: `${bearer.id}.${bearer.secret}` } : { cert, key },
  );

  const learn = (start: State): State => {
    const state = isRenamed ? withGeneration(start, { current: user }) : start;
    const located = state.server === server ? state : { ...state, server };
    return trusting(located, authority.name, originOf(authority.source), { cas });
  };
  // Once the server has moved to a new CA, the old one is about to go, and our certificate with it.
  const isBehind = own !== undefined && !leadsTo(own, chain, [serving]);
  const catchesUp = isBehind && (!watching || (!isSignerRestarting(info, Date.now()) && watching.mayAsk(serving)));
  const run = await reconcile(asking(bearer?.id), {
    ...sinksOf(request, settings.connections.areNamed),
    mode: modeOf(request.dryRun),
    edit: (_, state) => learn(state),
    renew: own && (request.renew || catchesUp) ? [id] : [],
    asking: { timeouts: () => [request.timeout], wait: watching && ROUND_WAIT, through },
  }).catch((error: unknown) => {
    if (!hasStatus(error, 401) || !bearer || error.cluster !== server) throw error;
    fail(
      "token",
      `The server refused the token ${bearer.id}: it has expired, or was deleted.`,
      "Make a new one with certgen token create.",
    );
  });
  await sendReceipt(endpoint, whole.specWith(before?.vars).agents?.heartbeats, request, run, watching);
  return run;
}

export async function join(settings: Settings, request: JoinRequest): Promise<Report> {
  return (await joinOnce(settings, request)).report;
}

/** Renews when due, and looks for a CA rotation every `interval`. */
export async function joinAndWatch(
  settings: Settings,
  request: JoinRequest,
  signal: AbortSignal,
  interval = MINUTE,
): Promise<void> {
  const { member } = request;
  const [loop, renewals] = [new WatchLoop(settings.clock, settings.log), new RenewalScheduler(settings.clock)];
  // A signer that has yet to restart answers from the old CA, and each answer restarts the agent.
  let asked = { ca: "", at: 0, times: 0 };
  function mayAsk({ fingerprint: ca }: Certificate): boolean {
    const now = settings.clock.now();
    if (asked.ca === ca && now < asked.at + MINUTE * 2 ** Math.min(asked.times - 1, 5)) return false;
    asked = { ca, at: now, times: asked.ca === ca ? asked.times + 1 : 1 };
    return true;
  }
  async function round(): Promise<void> {
    if (renewals.remaining > 0) return loop.schedule(member, renewals.remaining);
    const run = await renewals.withSignerBackoff(() =>
      joinOnce(settings, { ...request, renew: request.renew && !loop.hasWorked }, { interval, mayAsk }),
    );
    loop.hasWorked = true;
    logRound(run.report, settings.log);
    loop.succeeded(member);
    loop.schedule(member, Math.max(Math.min(renewals.untilDue(run), interval), 1000));
  }
  loop.schedule(member);
  await loop.run({ round }, signal);
}
