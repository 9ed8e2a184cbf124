// A revocation by binding, from its plan to its proof.
import { requireReachable } from "../../pipeline/sources.js";
import type { RevocationWay } from "../../plan/revocation/way.js";
import { baseOf, nextGeneration } from "../../profile/generations.js";
import type { CertificateSpec, Spec } from "../../profile/spec.js";
import { knownCertificates, trustersOf } from "../../state/history.js";
import type { State } from "../../state/state.js";
import { some } from "../../text/words.js";
import { bindingPlan, clustersOf, holdsCertificate, revokeByBinding, revokeDeparted } from "./binding-steps.js";
import { type Case, conclude, heldCredential, look, type Outcome, PAST, RESUMES, UNTRIED } from "./case.js";
import { begin, unfinished } from "./progress.js";
import { groundsOf, lingeringGrants, tryUnbound } from "./trials.js";

function bindingCaveats(state: State, spec: Spec, { id, o, authority }: CertificateSpec, now: number): string[] {
  // What came before the history is from the CAs of that time, so a rotation since has ended it.
  const isShort = knownCertificates(state, spec, now, (each) => each === id).some(
    ({ reason, ca }) => (reason === "unknown" || reason === "adopted") && trustersOf(state, ca).length > 0,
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

export async function viaBinding(given: Case, way: Extract<RevocationWay, { kind: "binding" }>): Promise<Outcome> {
  const { install, spec, before, now, name, hasLeft, request } = given;
  const { granting, holding } = clustersOf(spec, way);
  const concerned = install.within(hasLeft ? granting : [...granting, ...holding]);
  const first = await look(concerned);
  requireReachable(first.report.clusters);
  const consumers = first.plan.consumers.filter(({ mounts }) =>
    mounts.some(({ output }) => holdsCertificate(output, name)),
  );
  const begun = hasLeft ? undefined : unfinished(before, name);
  const planFor = (user: string): string[] => [
    ...(begun ? [RESUMES] : []),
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
