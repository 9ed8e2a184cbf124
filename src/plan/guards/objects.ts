// The checks that hold back one object and let the rest go on, and the tidying of those that are kept.
import { bundleSlots } from "../../inventory/ca-bundles.js";
import { installOf, isSecret, type KubeObject, LAST_APPLIED, PROFILE_LABEL } from "../../kube/objects.js";
import { readCertificates } from "../../pki/certificate.js";
import { blockedBy, KEEP, type Reason } from "../../report/report.js";
import { digList, digText } from "../../yaml/read.js";
import type { Expected } from "../expected.js";
import type { ClusterWishes, Facts } from "../facts.js";
import type { Planned } from "../objects.js";
import { isForeign, isOwnSecret, knowsCertificate } from "./foreign.js";
import { historyOf, stampOf, whyLater } from "./old-copy.js";

interface Context {
  readonly facts: Facts;
  readonly expected: Expected;
  /** The install's own Secrets have been seen, so a caBundle of strangers is known to be wrong. */
  readonly installSeen: boolean;
}

type Check = (planned: Planned & { observed: KubeObject }, context: Context) => Reason | undefined;

/** A Namespace is shared, and someone else's object with our caBundle in it stays theirs. */
const isOursToWrite = ({ output, ref }: Planned): boolean => output !== undefined && ref.kind !== "Namespace";

const writtenLater: Check = ({ cluster, observed, output, verdict }, { facts }) => {
  const history = historyOf(facts);
  if (history === undefined || verdict.action === "keep") return undefined;
  return whyLater({ ...stampOf(cluster, observed, output?.path), removal: undefined }, history);
};

const ownedByOther: Check = (planned, { expected }) => {
  if (!isOursToWrite(planned) || (installOf(planned.observed) ?? expected.install) === expected.install)
    return undefined;
  const profile = planned.observed.metadata.labels?.[PROFILE_LABEL] ?? "?";
  return { code: "owner", message: `belongs to another install, of the profile ${profile}` };
};

/** Who else made this copy of a CA, and would undo our write. Some versions of MinIO's operator do. */
function controllerOf({ output, observed }: Planned): string | undefined {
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

const CHECKS = [writtenLater, ownedByOther, writtenByController, fromUnknownCa, trustsStrangers];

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
  objects: readonly Planned[],
  expected: Expected,
  wishes: ClusterWishes,
): Planned[] {
  const installSeen = wishes.installSeen === true || objects.some((planned) => isOwnSecret(planned, expected));
  return objects.map((planned): Planned => {
    const { observed, verdict } = planned;
    if (observed === undefined) return planned;
    for (const check of verdict.action === "blocked" ? [writtenLater] : CHECKS) {
      const reason = check({ ...planned, observed }, { facts, expected, installSeen });
      if (reason) return { ...planned, verdict: blockedBy(reason, verdict) };
    }
    return verdict.action === "keep" && isOursToWrite(planned) && controllerOf(planned) === undefined
      ? { ...planned, verdict: { ...KEEP, reasons: chores(observed) } }
      : planned;
  });
}
