// Locking out every earlier credential of one name.
import { fail } from "../../errors.js";
import { describeRef } from "../../kube/objects.js";
import { Install, type Settings } from "../../pipeline/install.js";
import { reconcile, type Reconciled } from "../../pipeline/reconcile.js";
import { runAll, standing } from "../../pipeline/rotation/auto.js";
import { requireReachable } from "../../pipeline/sources.js";
import { grantsOf } from "../../plan/revocation/grants.js";
import { type RevocationWay, rotationsFor, type Target, targetOf, wayOf } from "../../plan/revocation/way.js";
import { baseOf, nextGeneration } from "../../profile/generations.js";
import type { Spec } from "../../profile/spec.js";
import { knownCertificates } from "../../state/history.js";
import { damaged, type Revocation, type State } from "../../state/state.js";
import { some } from "../../text/words.js";
import { bindingPlan, clustersOf, revokeByBinding } from "./by-binding.js";
import { groundsOf, lingeringGrants, tryDistrusted, tryUnbound } from "./trials.js";
import type { RevokeReport, RevokeRequest } from "./types.js";

const LIVE = { against: [], live: true, needsAll: true };

/** A revocation that has begun goes on as it began: the certificates that decided its way are gone by now. */
function wayToGo(spec: Spec, state: State, target: Target, now: number): RevocationWay {
  const [{ certificate }, begun] = [target, state.revocations?.[target.name]];
  if (begun?.distrusted) return { kind: "rotation", distrusted: begun.distrusted, why: "its rotation has begun" };
  return begun && certificate
    ? { kind: "binding", certificate, grants: grantsOf(spec, certificate) }
    : wayOf(spec, state, target, now);
}

async function setRevocation(install: Install, name: string, revocation: Revocation | undefined): Promise<void> {
  await install.transact(async ({ before }) => {
    if (before === undefined) return;
    const others = Object.entries(before.revocations ?? {}).filter(([each]) => each !== name);
    const all = [...others, ...(revocation ? [[name, before.revocations?.[name] ?? revocation] as const] : [])];
    await install.store.commit(before, {
      ...before,
      revocations: all.length > 0 ? Object.fromEntries(all) : undefined,
    });
  });
}

function unprovedOf(
  state: State,
  spec: Spec,
  { name, certificate }: Target,
  way: RevocationWay,
  now: number,
): string[] {
  const isOld = knownCertificates(state, spec, now, (each) => each === name).some(
    ({ reason }) => reason === "unknown" || reason === "adopted",
  );
  const groups = way.kind === "binding" ? (certificate?.o ?? []) : [];
  return [
    ...(way.kind === "binding"
      ? [`The old certificate still logs in, with what the server gives ${some([...groups, "every user"])}.`]
      : []),
    ...(way.kind === "binding" && isOld
      ? [
          "The history does not reach back to the start of this install. An older certificate under another name or group is not locked out.",
        ]
      : []),
    "What was read or changed with the old credential is not undone.",
  ];
}

async function byRotation(install: Install, distrusted: readonly string[], request: RevokeRequest): Promise<void> {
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

export async function revoke(settings: Settings, request: RevokeRequest): Promise<RevokeReport> {
  const install = await Install.open(settings);
  const { spec, before, now } = await install.read();
  if (before === undefined)
    fail("state-missing", "There is no state, so there is nothing to revoke.", "Check --state.", install.store.place);
  const target = targetOf(spec, before, request.name);
  const [{ name }, way] = [target, wayToGo(spec, before, target, now)];
  const rotations = way.kind === "rotation" ? rotationsFor(before, way.distrusted) : [];
  const report = { name, way: way.kind, rotations, finished: false, trials: [], unproved: [], next: [] };
  const rotationPlan =
    way.kind === "rotation"
      ? [
          `No binding can stop it: ${way.why}.`,
          ...rotations.map((each) => `Rotate ${each}, and restart what that needs.`),
        ]
      : [];
  if (way.kind === "rotation" && rotations.length === 0 && !before.revocations?.[name])
    return { ...report, plan: ["No certificate of that name works any more."], finished: true };
  if (way.kind === "rotation" && (request.dryRun || !request.auto)) {
    const costs = rotations.map(
      (each) => `To see what that interrupts: ${settings.command(["rotate-ca", each, "--auto", "--dry-run"])}`,
    );
    return {
      ...report,
      plan: rotationPlan,
      next: [...costs, `To do it: ${settings.command(["revoke", name, "--auto"])}`],
    };
  }

  const concerned = way.kind === "binding" ? install.within(Object.values(clustersOf(spec, way)).flat()) : install;
  const look = (): Promise<Reconciled> => reconcile(concerned, { mode: "dry-run", sources: LIVE, clusters: {} });
  const first = await look();
  requireReachable(first.report.clusters.filter((each) => way.kind === "binding" || each.name === spec.defaultCluster));
  const { cert, key } = before.certificates.get(name) ?? {};
  const revocation: Revocation = before.revocations?.[name] ?? {
    old: cert && key && target.certificate?.role !== "server" ? { cert, key } : undefined,
    ...(way.kind === "binding" ? { successor: nextGeneration(way.certificate.cn) } : { distrusted: way.distrusted }),
  };
  const { old, successor = "" } = revocation;
  const consumers = first.plan.consumers.filter(({ mounts }) =>
    mounts.some(({ output }) => output?.holds.kind === "certificate" && output.holds.certificate.id === name),
  );
  const plan =
    way.kind === "binding"
      ? bindingPlan(way, request.dryRun ? `${baseOf(successor)}:g…` : successor, consumers)
      : rotationPlan;
  if (request.dryRun) return { ...report, plan };

  for (const line of plan) settings.log.tell(line);
  await setRevocation(install, name, revocation);
  const waiting =
    way.kind === "binding"
      ? await revokeByBinding(install, spec, way, request)
      : await byRotation(install, way.distrusted, request).then(() => undefined);
  if (waiting) return { ...report, plan, next: [waiting] };

  const last = await look();
  const grounds = groundsOf(last, await install.clusters(last.facts.spec, last.state));
  const authorities = [...last.state.authorities].flatMap(([each, { retired = [] }]) =>
    retired.some((id) => revocation.distrusted?.includes(id)) ? each : [],
  );
  const tried = !old
    ? []
    : way.kind === "binding"
      ? await tryUnbound(grounds, way.grants, old)
      : await tryDistrusted(grounds, authorities, old);
  const trials = [
    ...tried,
    ...(way.kind === "binding" ? await lingeringGrants(grounds, clustersOf(spec, way).granting, successor) : []),
  ];
  const finished = trials.every(({ refused }) => refused);
  if (finished) await setRevocation(install, name, undefined);
  const unproved = [
    ...(tried.length === 0
      ? ["The old credential was tried on no server: certgen lacks its key, or knows no server that it can ask."]
      : []),
    ...(way.kind === "binding" && consumers.length === 0
      ? [`No workload was seen to mount ${name}. Whatever uses it needs the new certificate now.`]
      : []),
    ...unprovedOf(before, spec, target, way, now),
  ];
  return {
    ...report,
    plan,
    finished,
    trials,
    unproved,
    next: finished
      ? []
      : [`Mend that, and try again: ${settings.command(["revoke", name, ...(request.auto ? ["--auto"] : [])])}`],
  };
}
