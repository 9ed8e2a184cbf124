// Locking a person or a CI system out. Unlike a component it gets no new certificate, so its bindings simply go.
import { fail } from "../../errors.js";
import { describeRef, installOf, refOf } from "../../kube/objects.js";
import type { Install } from "../../pipeline/install.js";
import { applyJob } from "../../pipeline/job.js";
import { requireReachable } from "../../pipeline/sources.js";
import { runSteps, type Step } from "../../pipeline/steps.js";
import { rotationsFor } from "../../plan/revocation/method.js";
import { isBindingOf } from "../../plan/users/bindings.js";
import { isRevokedUser, nextGeneration, withGeneration } from "../../profile/generations.js";
import { knownCertificates, whyNoBinding } from "../../state/history.js";
import { some } from "../../text/words.js";
import { heldCredential, readClusters, type RevokeContext, type RevokeOutcome } from "./context.js";
import { beginRevocation } from "./progress.js";
import { prove } from "./proof.js";
import { rotateUntilDistrusted, rotationAdvice } from "./rotate.js";

function without(install: Install, list: string, name: string): Install {
  return install.editing((edits) => ({
    ...edits,
    remove: { ...edits.remove, [list]: [...(edits.remove?.[list] ?? []), name] },
  }));
}

function unbindStep({ install, spec, request }: RevokeContext, name: string, title: string): Step {
  const { cluster, list, listed } = spec.users;
  const leaves = request.removesUser && list !== undefined && listed.has(name);
  return {
    title,
    install: (leaves ? without(install, list, name) : install).within([cluster]),
    job: applyJob(request, { prune: true, only: ({ ref }) => isBindingOf(name, ref), agents: "skip" }),
    // No certificate is ever issued for this mark. It retires every earlier name.
    next: (state) =>
      isRevokedUser(state.generations, name)
        ? state
        : withGeneration(state, { current: nextGeneration(name), isRevoked: true }),
    afterwards({ report }) {
      const remedy = "The user may still have its rights. Mend that, and run this again.";
      requireReachable(report.clusters, remedy);
      const stuck = report.objects.find((object) => isBindingOf(name, object) && object.action === "blocked");
      if (stuck) fail("cluster", `It ${stuck.reasons[0]?.message ?? "is blocked"}.`, remedy, describeRef(stuck));
    },
  };
}

export async function revokeUser(given: RevokeContext, name: string): Promise<RevokeOutcome> {
  const { install, spec, before, now, target, request } = given;
  const { cluster } = spec.users;
  if (request.check && !isRevokedUser(before.generations, name))
    fail(
      "usage",
      `${name} has not been revoked.`,
      `To do that: ${install.settings.command(["revoke", name])}`,
      "--check",
    );
  const first = await readClusters(install.within([cluster]), true);
  requireReachable(first.report.clusters, "Nothing was written.");
  const grants = (first.facts.survey?.inventory.clusters.get(cluster)?.objects ?? [])
    .filter((object) => installOf(object) === before.id && isBindingOf(name, refOf(object)))
    .map((binding) => ({ cluster, binding, role: undefined }));
  const bindings = some(
    grants.map(({ binding }) => describeRef(refOf(binding))),
    4,
  );
  const step = unbindStep(given, name, `Retire the user ${name}${bindings && `, and delete ${bindings}`}`);

  const unstopped = knownCertificates(before, spec, now, (id) => id === target.name).filter(
    (each) => (each.state === "current" || each.state === "superseded") && whyNoBinding(before, each),
  );
  const distrusted = [...new Set(unstopped.map(({ ca }) => ca))];
  const rotations = rotationsFor(before, distrusted);
  const why = unstopped[0] && `No binding can stop it: it ${whyNoBinding(before, unstopped[0]) ?? ""}.`;
  const plan = request.check ? [] : [`${step.title}.`, why ?? "No CA changes."];
  const method = { plan, rotations, way: why ? "rotation" : "binding" } as const;
  if (request.dryRun && !request.check) return method;

  const old = heldCredential(given);
  if (!request.check) {
    for (const line of plan) install.log.tell(line);
    await beginRevocation(given, { old });
    await runSteps([step], { state: before, taken: [] });
    if (why && !request.auto) return { ...method, next: rotationAdvice(given, rotations) };
    await rotateUntilDistrusted(given, distrusted);
  }
  const revoked = { ...given, ...(await install.readExisting()) };
  return { ...method, ...(await prove(revoked, { covers: () => true, grants, distrusted, old })) };
}
