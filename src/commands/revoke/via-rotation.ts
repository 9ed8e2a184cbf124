// A revocation that needs new CAs or keys, from its plan to its proof.
import { fail } from "../../errors.js";
import { describeRef } from "../../kube/objects.js";
import { Install } from "../../pipeline/install.js";
import { LIVE_SOURCES } from "../../pipeline/job.js";
import type { Reconciled } from "../../pipeline/reconcile.js";
import { runAll, standing } from "../../pipeline/rotation/auto.js";
import { requireReachable } from "../../pipeline/sources.js";
import { type RevocationWay, rotationsFor } from "../../plan/revocation/way.js";
import { peoplesKubeconfigs, peopleWarnings, rollbackAdvice } from "../../plan/rotation/people.js";
import { stageOf } from "../../plan/rotation/stages.js";
import { trustNameOf } from "../../plan/ties.js";
import { knownCertificates, trustersOf } from "../../state/history.js";
import { damaged } from "../../state/state.js";
import { some } from "../../text/words.js";
import { type Case, conclude, heldCredential, look, type Outcome, PAST, RESUMES, UNTRIED } from "./case.js";
import { begin, unfinished } from "./progress.js";
import { groundsOf, tryDistrusted } from "./trials.js";
import type { RevokeRequest } from "./types.js";

type ByRotation = Extract<RevocationWay, { kind: "rotation" }>;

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
    sources: LIVE_SOURCES,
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

/** With no Secret there is no workload to restart, so a person runs the stages. State notes which CAs must go meanwhile. */
async function byHand(given: Case, distrusted: readonly string[], plan: string[]): Promise<Outcome> {
  const { install, before, name, request } = given;
  const { command } = install.settings;
  const open = [...new Set(distrusted.flatMap((id) => trustersOf(before, id)))];
  if (open.length === 0) {
    const unproved = [
      "The old credential was tried on no server. A host refuses it once it has the files of the stage drop, and has restarted.",
      "Certificates from the new CA still work. If one of those has leaked, run this again.",
      PAST,
    ];
    if (request.dryRun) return { plan: ["Its CA has been dropped, so no step is left."] };
    return { plan: [], unproved, ...(await conclude(given, [])) };
  }
  if (!request.dryRun) await begin(install, name, { distrusted });
  const steps = open.map((each) =>
    stageOf(before, each) === "none"
      ? `To begin: ${command(["rotate-ca", each, "--stage", "trust"])}`
      : `The rotation of ${each} is under way. For its next step: ${command(["rotate-ca", each])}`,
  );
  const why = request.auto ? ["--auto cannot take files to hosts outside Kubernetes."] : [];
  return { plan, next: [...why, ...steps, `After the stage drop: ${command(["revoke", name])}`] };
}

/** Someone who runs the command again to check it must not take the answer for a failure, and rotate again. */
function opening({ spec, before, name, now }: Case, { why }: ByRotation): string[] {
  if (unfinished(before, name)?.distrusted) return [RESUMES];
  const states = knownCertificates(before, spec, now, (each) => each === name).map(({ state }) => state);
  const isClean = states.includes("revoked") && !states.includes("superseded");
  return [
    `No binding can stop it: ${why}.`,
    ...(isClean ? ["Its earlier certificates are locked out already. Go on only if the current one has leaked."] : []),
  ];
}

export async function viaRotation(given: Case, way: ByRotation): Promise<Outcome> {
  const { install, spec, before, name, request } = given;
  const { command } = install.settings;
  const rotations = rotationsFor(before, way.distrusted);
  if (rotations.length === 0 && !before.revocations?.[name])
    return { plan: ["No certificate of that name works any more."], finished: true };
  const steps = [...opening(given, way), ...rotations.map((each) => `Rotate ${each}, and restart what that needs.`)];
  const plan = [...steps, ...peopleWarnings(spec, rotations)];
  if (spec.outputs.length === 0) return byHand(given, way.distrusted, plan);
  if (request.dryRun || !request.auto) {
    const costs = rotations.map(
      (each) => `To see what that interrupts: ${command(["rotate-ca", each, "--auto", "--dry-run"])}`,
    );
    return { plan, next: [...costs, `To do it: ${command(["revoke", name, "--auto"])}`] };
  }

  requireReachable((await look(install)).report.clusters.filter((each) => each.name === spec.defaultCluster));
  // The rotation itself warns about people's kubeconfigs.
  for (const line of steps) install.log.tell(line);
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
  const handouts = peoplesKubeconfigs(spec, rotated);
  const outcome = {
    plan,
    unproved: [...(trials.length === 0 ? [UNTRIED] : []), PAST],
    next: [
      ...(handouts.length > 0 ? [`Hand out the new ${some(handouts)} that --cert-dir writes.`] : []),
      ...rollbackAdvice(spec, rotated),
    ],
    ...(await conclude(given, trials)),
  };
  const unseen = trials.length === 0 ? unmounted(last, rotated) : [];
  if (unseen.length === 0) return outcome;
  const restart = `No workload was seen to mount the Secrets of ${some(unseen)}, so none was restarted. The old credential works until you give their servers the new files, and restart them.`;
  return { ...outcome, finished: false, next: [restart] };
}
