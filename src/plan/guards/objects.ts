// The checks that hold back one object and let the rest go on, and the tidying of those that are kept.
import { bundleSlots } from "../../inventory/ca-bundles.js";
import {
  describeRef,
  installOf,
  isSecret,
  type KubeObject,
  LAST_APPLIED,
  PROFILE_LABEL,
  refOf,
} from "../../kube/objects.js";
import { readCertificates } from "../../pki/certificate.js";
import { blockedBy, KEEP, type Reason } from "../../report/report.js";
import { isWorkload, mountsOf } from "../../workloads/analysis/mounts.js";
import { hasEnded } from "../../workloads/analysis/rollout-status.js";
import { digList, digText } from "../../yaml/read.js";
import type { ClusterPlanOptions, Facts } from "../facts.js";
import type { PlannedObject } from "../secrets/objects.js";
import type { Expected } from "../trust/expected.js";
import { isForeign, isOwnSecret, knowsCertificate } from "./foreign.js";
import { historyOf, stampOf, whyStateIsStale } from "./stale-state.js";

interface Context {
  readonly facts: Facts;
  readonly expected: Expected;
  /** The install's own Secrets have been seen, so a caBundle of strangers is known to be wrong. */
  readonly installSeen: boolean;
  readonly prunes: boolean;
}

type Check = (planned: PlannedObject & { observed: KubeObject }, context: Context) => Reason | undefined;

/** A Namespace is shared, and someone else's object with our caBundle in it stays theirs. */
const isOursToWrite = ({ output, ref }: PlannedObject): boolean => output !== undefined && ref.kind !== "Namespace";

const writtenLater: Check = ({ cluster, observed, output, verdict }, { facts }) => {
  const history = historyOf(facts);
  if (history === undefined || verdict.action === "keep") return undefined;
  return whyStateIsStale({ ...stampOf(cluster, observed, output?.path), removal: undefined }, history);
};

const ownedByOther: Check = (planned, { expected }) => {
  if (!isOursToWrite(planned) || (installOf(planned.observed) ?? expected.install) === expected.install)
    return undefined;
  const profile = planned.observed.metadata.labels?.[PROFILE_LABEL] ?? "?";
  return { code: "owner", message: `belongs to another install, of the profile ${profile}` };
};

/** Who else made this copy of a CA, and would undo our write. Some versions of MinIO's operator do. */
function controllerOf({ output, observed }: PlannedObject): string | undefined {
  const isUnclaimed = output?.holds.kind === "trust" && observed !== undefined && installOf(observed) === undefined;
  const [owner] = isUnclaimed ? digList(observed, "metadata", "ownerReferences") : [];
  return owner === undefined ? undefined : `${digText(owner, "kind") ?? ""} ${digText(owner, "name") ?? ""}`;
}

const writtenByController: Check = (planned) => {
  const owner = controllerOf(planned);
  if (owner === undefined || planned.verdict.action === "keep") return undefined;
  return {
    code: "contested",
    message: `is kept by its owner, ${owner}; leave it to that, or delete it for certgen to make it`,
  };
};

const fromUnknownCa: Check = (planned, { expected }) => {
  if (!isForeign(planned, expected)) return undefined;
  return { code: "issuer", message: "is from a CA or key that state does not know; adopt it, or delete the Secret" };
};

const trustsStrangers: Check = ({ target, observed, verdict }, { expected, installSeen }) => {
  if (target === undefined || verdict.action === "keep" || installSeen) return undefined;
  const held = bundleSlots(observed).flatMap(({ pem }) => readCertificates(pem) ?? []);
  if (held.length === 0 || held.some((ca) => knowsCertificate(expected, ca))) return undefined;
  return {
    code: "issuer",
    message: "trusts a CA that state does not know, and the install's Secrets were not seen in this run",
  };
};

/** A pod whose Secret is gone runs on, and then cannot start again. */
const stillMounted: Check = ({ cluster, ref, verdict }, { facts, prunes }) => {
  const view = prunes && verdict.action === "orphan" && isSecret(ref) && facts.survey?.inventory.clusters.get(cluster);
  const user = (view ? [...view.objects.filter(isWorkload), ...view.pods.filter((pod) => !hasEnded(pod))] : []).find(
    (each) => each.metadata.namespace === ref.namespace && mountsOf(each, "Secret").includes(ref.name),
  );
  const message = "has left the profile, and is not deleted while this mounts it";
  return user && { code: "old-layout", message: `${message}: ${describeRef(refOf(user))}` };
};

const CHECKS = [writtenLater, ownedByOther, writtenByController, fromUnknownCa, trustsStrangers, stillMounted];

/** These leave the object's meaning as it is, so its action stays `keep`. */
function chores(observed: KubeObject): Reason[] {
  const copied =
    isSecret(observed) && /"(data|stringData)"/.test(digText(observed, "metadata", "annotations", LAST_APPLIED) ?? "");
  return [
    ...(installOf(observed) === undefined ? ["gets this install's label"] : []),
    ...(copied ? ["loses the last-applied annotation, which holds a copy of its data"] : []),
  ].map((message) => ({ code: "metadata", message }));
}

export function guardObjects(
  facts: Facts,
  objects: readonly PlannedObject[],
  expected: Expected,
  planOptions: ClusterPlanOptions,
): PlannedObject[] {
  const installSeen = planOptions.installSeen === true || objects.some((planned) => isOwnSecret(planned, expected));
  return objects.map((planned): PlannedObject => {
    const { observed, verdict } = planned;
    if (observed === undefined) return planned;
    for (const check of verdict.action === "blocked" ? [writtenLater] : CHECKS) {
      const reason = check(
        { ...planned, observed },
        { facts, expected, installSeen, prunes: planOptions.prune === true },
      );
      if (reason) return { ...planned, verdict: blockedBy(reason, verdict) };
    }
    return verdict.action === "keep" && isOursToWrite(planned) && controllerOf(planned) === undefined
      ? { ...planned, verdict: { ...KEEP, reasons: chores(observed) } }
      : planned;
  });
}
