// What belongs to someone else is not replaced.
import { entriesOfObject } from "../../inventory/entries.js";
import { describeRef, installOf, type KubeObject, refOf } from "../../kube/objects.js";
import type { Certificate } from "../../pki/certificate.js";
import { leadsTo } from "../../pki/judge.js";
import { keyId } from "../../pki/keys.js";
import { notOurFile } from "../../sinks/files.js";
import { markedSecrets } from "../../workloads/analysis/old-layout.js";
import type { Guard } from "../draft.js";
import type { PlannedObject } from "../secrets/objects.js";
import type { Expected } from "../trust/expected.js";

export function knowsCertificate(expected: Expected, certificate: Certificate): boolean {
  return expected.allCas().some((ca) => ca.fingerprint === certificate.fingerprint || certificate.isSignedBy(ca));
}

/** It holds a sound certificate or key pair that this install never had. */
export function isForeign({ output, contents }: PlannedObject, expected: Expected): boolean {
  if (output?.holds.kind === "keyPair") {
    const id = contents?.key && keyId(contents.key);
    const known = [...expected.keyPairs.values()].flatMap(({ trusted, retired = [] }) => [...trusted, ...retired]);
    return id !== undefined && contents?.publicKey?.includes(id) === true && !known.includes(id);
  }
  const [certificate, ...chain] = contents?.cert ?? [];
  return (
    certificate !== undefined &&
    !knowsCertificate(expected, certificate) &&
    !leadsTo(certificate, chain, expected.allCas())
  );
}

/** One of the control plane's own Secrets, from a CA that state knows, or about to be made. */
export function isOwnSecret(planned: PlannedObject, expected: Expected): boolean {
  return planned.output?.kind === "secret" && planned.output.member === undefined && !isForeign(planned, expected);
}

/** Half of another install's Secrets replaced, or its caBundles, is worse than none: so this stops the whole run. */
export const foreignInstall: Guard = ({ spec, survey, command }, { objects, expected }, { clusters }) => {
  // Among Secrets that are ours, a stranger is one edited Secret, and is blocked by itself.
  const isLabelled = ({ observed }: PlannedObject): boolean =>
    observed !== undefined && installOf(observed) === expected.install;
  if (!clusters || objects.some((planned) => isLabelled(planned) && isOwnSecret(planned, expected))) return undefined;
  const home = survey?.inventory.clusters.get(spec.defaultCluster);
  const isUnknown = (object: KubeObject): boolean =>
    !entriesOfObject("", { object }).some(({ certificates }) =>
      certificates.some((each) => knowsCertificate(expected, each)),
    );
  const old = home && markedSecrets(spec, home).find(isUnknown);
  const found =
    objects.find(
      (planned) => !spec.members.has(planned.cluster) && !isLabelled(planned) && isForeign(planned, expected),
    ) ??
    (old && { ref: refOf(old), cluster: spec.defaultCluster });
  if (found === undefined) return undefined;
  const where = `${describeRef(found.ref)} in ${found.cluster}`;
  return {
    code: "state-missing",
    where,
    message: "This Secret is from a CA or key that state does not know. Nothing was written.",
    remedy: `Pass the state that made it, or move this one aside and run: ${command(["adopt"], { needsSource: true })}`,
    reason: { code: "issuer", message: `this is another install than state's: see ${where}` },
  };
};

export const foreignFile: Guard = ({ recordFile }, { state, outDir, certDir }) => {
  const record = recordFile?.held && recordFile.held.id !== state.id ? [{ path: recordFile.file, kind: "file" }] : [];
  const [found] = [...(outDir?.inTheWay ?? []), ...(certDir?.inTheWay ?? []), ...record];
  if (found?.kind !== "link") return found && notOurFile(found.path);
  const message = "A link or a file stands where the output goes, and could lead out of it.";
  return { code: "foreign-file", where: found.path, message, remedy: "Remove it, or use another --out-dir." };
};
