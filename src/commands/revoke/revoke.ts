// Locking out every earlier credential of one name.
import { fail } from "../../errors.js";
import { describeRef } from "../../kube/objects.js";
import { Install, type Settings } from "../../pipeline/install.js";
import { reconcile, type Reconciled } from "../../pipeline/reconcile.js";
import { runAll, standing } from "../../pipeline/rotation/auto.js";
import { requireReachable } from "../../pipeline/sources.js";
import { grantsOf } from "../../plan/revocation/grants.js";
import { meantBy, type RevocationWay, rotationsFor, type Target, wayOf } from "../../plan/revocation/way.js";
import { peopleWarnings } from "../../plan/rotation/people.js";
import { trustNameOf } from "../../plan/ties.js";
import { baseOf, nextGeneration, withGenerations } from "../../profile/generations.js";
import type { CertificateSpec, Spec } from "../../profile/spec.js";
import { knownCertificates } from "../../state/history.js";
import { damaged, type State, type Witness } from "../../state/state.js";
import { some } from "../../text/words.js";
import { bindingPlan, clustersOf, revokeByBinding, revokeDeparted } from "./by-binding.js";
import { begin, end, unfinished } from "./progress.js";
import { groundsOf, lingeringGrants, tryDistrusted, tryUnbound } from "./trials.js";
import type { RevokeReport, RevokeRequest, Trial } from "./types.js";

const LIVE = { against: [], live: true, needsAll: true };

/** A revocation that has begun goes on as it began: the certificates that decided its way are gone by now. */
function wayToGo(spec: Spec, state: State, target: Target, now: number): RevocationWay {
  const [{ certificate }, begun] = [target, unfinished(state, target.name)];
  if (begun?.distrusted) return { kind: "rotation", distrusted: begun.distrusted, why: "its rotation has begun" };
  return begun && certificate
    ? { kind: "binding", certificate, grants: grantsOf(spec, certificate) }
    : wayOf(spec, state, target, now);
}

/** For a member whose key we hold, and that has left the profile: the Spec that it had. */
function specOfDeparted(install: Install, spec: Spec, state: State, id: string): Spec | undefined {
  const [, member] = id.split("/");
  if (member === undefined || !state.certificates.has(id) || spec.outputs.some((each) => each.member === member))
    return undefined;
  return withGenerations(install.specWith(new Map([...state.vars, [spec.fleet.list, [member]]])), state.generations);
}

function bindingCaveats(state: State, spec: Spec, { id, o, authority }: CertificateSpec, now: number): string[] {
  const isShort = knownCertificates(state, spec, now, (each) => each === id).some(
    ({ reason }) => reason === "unknown" || reason === "adopted",
  );
  return [
    `The old certificate still logs in, with what the server gives ${some([...o, "every user"])}.`,
    ...(isShort
      ? [
          `The history does not reach back to the start of this install. If ${id} was ever in system:masters, or had another name, that certificate STILL WORKS. Only this stops it: certgen rotate-ca ${authority} --auto`,
        ]
      : []),
  ];
}

/** The rotated authorities and key pairs whose Secrets no workload mounts, so that certgen has restarted nothing for them. */
function unmounted({ plan }: Reconciled, rotated: readonly string[]): string[] {
  const mounted = plan.consumers.flatMap(({ mounts }) =>
    mounts.map(({ output }) => output && trustNameOf(output.holds)),
  );
  return rotated.filter((name) => !mounted.includes(name));
}

async function rotateAway(install: Install, distrusted: readonly string[], request: RevokeRequest): Promise<void> {
  const { files, confirmed, timeout, signal } = request;
  const whole = {
    stage: undefined,
    auto: true,
    abort: false,
    force: false,
    dryRun: false,
    sources: LIVE,
    files,
    confirmed,
    timeout,
    signal,
  };
  const pending = async (): Promise<string[]> =>
    rotationsFor((await install.read()).before ?? damaged("it is gone"), distrusted);
  // Twice, since a rotation that was under way moves to a CA which may have signed the old credential too.
  for (let round = 0; round < 2; round++)
    for (const name of await pending()) {
      const { report } = await runAll(install, await standing(install, { ...whole, name }), { ...whole, name });
      const stuck = report.objects.find(({ reasons }) => reasons.some(({ code }) => code === "data"));
      if (stuck)
        fail(
          "rotation",
          `It ${stuck.reasons[0]?.message ?? ""}.`,
          "The old credential still works. Mend that, and run this again.",
          describeRef(stuck),
        );
    }
}

/** Where a revocation stands before this run takes a step. */
interface Case {
  readonly install: Install;
  /** For a member that has left, the Spec that it had. */
  readonly spec: Spec;
  readonly before: State;
  readonly now: number;
  readonly name: string;
  readonly hasLeft: boolean;
  readonly request: RevokeRequest;
}

type Outcome = Pick<RevokeReport, "plan"> & Partial<Pick<RevokeReport, "finished" | "trials" | "unproved" | "next">>;

const UNTRIED = "The old credential was tried on no server: certgen lacks its key, or knows no server that it can ask.";
const PAST = "What was read or changed with the old credential is not undone.";

function look(install: Install): Promise<Reconciled> {
  return reconcile(install, { mode: "dry-run", sources: LIVE, clusters: {} });
}

function heldCredential({ before, spec, name }: Case): Witness | undefined {
  const { cert, key } = before.certificates.get(name) ?? {};
  return cert && key && spec.certificates.get(name)?.role !== "server" ? { cert, key } : undefined;
}

async function conclude({ install, name, request }: Case, trials: readonly Trial[]): Promise<Omit<Outcome, "plan">> {
  const again = install.settings.command(["revoke", name, ...(request.auto ? ["--auto"] : [])]);
  if (!trials.every(({ refused }) => refused)) return { trials, next: [`Mend that, and try again: ${again}`] };
  await end(install, name);
  return { trials, finished: true };
}

async function viaBinding(given: Case, way: Extract<RevocationWay, { kind: "binding" }>): Promise<Outcome> {
  const { install, spec, before, now, name, hasLeft, request } = given;
  const { granting, holding } = clustersOf(spec, way);
  const concerned = install.within(hasLeft ? granting : [...granting, ...holding]);
  const first = await look(concerned);
  requireReachable(first.report.clusters);
  const consumers = first.plan.consumers.filter(({ mounts }) =>
    mounts.some(({ output }) => output?.holds.kind === "certificate" && output.holds.certificate.id === name),
  );
  const begun = hasLeft ? undefined : unfinished(before, name);
  const planFor = (user: string): string[] => [
    ...(begun
      ? ["This finishes an earlier revocation. If its new certificate has leaked too, revoke again afterwards."]
      : []),
    ...(hasLeft
      ? [`Delete the bindings of ${name}, which has left. No CA changes.`]
      : bindingPlan(way, user, consumers)),
  ];
  if (request.dryRun) return { plan: planFor(begun?.successor ?? `${baseOf(way.certificate.cn)}:g…`) };

  const fresh = { old: heldCredential(given), successor: nextGeneration(way.certificate.cn) };
  const { old, successor = "" } = hasLeft ? fresh : await begin(install, name, fresh);
  const plan = planFor(successor);
  for (const line of plan) install.log.tell(line);
  // A confirmation that was meant for an earlier attempt is not about the Secret that this one makes.
  const confirmed = before.revocations?.[name] && !begun ? [] : request.confirmed;
  if (hasLeft) await revokeDeparted(install, spec, way, successor, request);
  const next = hasLeft ? [] : await revokeByBinding(install, spec, way, successor, { ...request, confirmed });
  if (next.length > 0) return { plan, next };

  const last = await look(concerned);
  const grounds = groundsOf(last, await install.clusters(last.facts.spec, last.state));
  const current = last.state.generations?.[baseOf(successor)]?.current ?? successor;
  const tried = old ? await tryUnbound(grounds, way.grants, old) : [];
  const isUnused = consumers.length === 0 && !hasLeft;
  const unproved = [
    ...(tried.length === 0 ? [UNTRIED] : []),
    ...(isUnused ? [`No workload was seen to mount ${name}. Whatever uses it needs the new certificate now.`] : []),
    ...bindingCaveats(before, spec, way.certificate, now),
    PAST,
  ];
  return {
    plan,
    unproved,
    ...(await conclude(given, [...tried, ...(await lingeringGrants(grounds, granting, current))])),
  };
}

async function viaRotation(given: Case, way: Extract<RevocationWay, { kind: "rotation" }>): Promise<Outcome> {
  const { install, spec, before, name, request } = given;
  const { command } = install.settings;
  const rotations = rotationsFor(before, way.distrusted);
  if (rotations.length === 0 && !before.revocations?.[name])
    return { plan: ["No certificate of that name works any more."], finished: true };
  const plan = [
    `No binding can stop it: ${way.why}.`,
    ...rotations.map((each) => `Rotate ${each}, and restart what that needs.`),
    ...peopleWarnings(spec, rotations),
  ];
  // With no Secret there is no workload to restart, so a person must take the files to their hosts.
  if (spec.outputs.length === 0)
    return { plan, next: rotations.map((each) => `To begin: ${command(["rotate-ca", each, "--stage", "trust"])}`) };
  if (request.dryRun || !request.auto) {
    const costs = rotations.map(
      (each) => `To see what that interrupts: ${command(["rotate-ca", each, "--auto", "--dry-run"])}`,
    );
    return { plan, next: [...costs, `To do it: ${command(["revoke", name, "--auto"])}`] };
  }

  requireReachable((await look(install)).report.clusters.filter((each) => each.name === spec.defaultCluster));
  for (const line of plan) install.log.tell(line);
  const { old, distrusted = [] } = await begin(install, name, {
    old: heldCredential(given),
    distrusted: way.distrusted,
  });
  await rotateAway(install, distrusted, request);

  const last = await look(install);
  const grounds = groundsOf(last, await install.clusters(last.facts.spec, last.state));
  const rotated = [...last.state.authorities, ...last.state.keyPairs].flatMap(([each, { retired = [] }]) =>
    retired.some((id) => distrusted.includes(id)) ? each : [],
  );
  const trials = old ? await tryDistrusted(grounds, rotated, old) : [];
  const outcome = {
    plan,
    unproved: [...(trials.length === 0 ? [UNTRIED] : []), PAST],
    ...(await conclude(given, trials)),
  };
  const unseen = trials.length === 0 ? unmounted(last, rotated) : [];
  if (unseen.length === 0) return outcome;
  const restart = `No workload was seen to mount the Secrets of ${some(unseen)}, so none was restarted. The old credential works until you give their servers the new files, and restart them.`;
  return { ...outcome, finished: false, next: [restart] };
}

export async function revoke(settings: Settings, request: RevokeRequest): Promise<RevokeReport> {
  const install = await Install.open(settings);
  const { spec: listed, before, now } = await install.read();
  if (before === undefined)
    fail("state-missing", "There is no state, so there is nothing to revoke.", "Check --state.", install.store.place);
  const name = meantBy(listed, before, request.name);
  const former = specOfDeparted(install, listed, before, name);
  const spec = former ?? listed;
  const way = wayToGo(spec, before, { name, certificate: spec.certificates.get(name) }, now);
  const given = { install, spec, before, now, name, hasLeft: former !== undefined, request };
  const outcome = way.kind === "binding" ? await viaBinding(given, way) : await viaRotation(given, way);
  const rotations = way.kind === "rotation" ? rotationsFor(before, way.distrusted) : [];
  return { name, way: way.kind, rotations, finished: false, trials: [], unproved: [], next: [], ...outcome };
}
