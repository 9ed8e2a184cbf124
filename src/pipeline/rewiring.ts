// Rewiring other people's manifests, for the command and for the kustomize transformer.
import { fail } from "../errors.js";
import { describeRef, isObject, POD_OWNERS, refOf } from "../kube/objects.js";
import type { Spec } from "../profile/spec.js";
import type { Warn } from "../text/logger.js";
import { shellWord } from "../text/words.js";
import { ephemeralDataPath } from "../workloads/analysis/ephemeral-data.js";
import { rewire } from "../workloads/rewiring/rewire.js";
import { dig, digList, digMapping, digText } from "../yaml/read.js";

/** `except` names workloads to leave as they are. Lists are opened, and all else passes through. */
export function rewiredDocuments(
  spec: Spec,
  documents: readonly unknown[],
  except: readonly string[],
  warn: Warn,
): unknown[] {
  const problems: string[] = [];
  const { shared } = spec.rewiring;
  const visit = (document: unknown): unknown => {
    if (digText(document, "kind")?.endsWith("List") && Array.isArray(dig(document, "items")))
      return { ...digMapping(document), items: digList(document, "items").map(visit) };
    const called = digText(document, "metadata", "name") ?? digText(document, "metadata", "generateName");
    if (called !== undefined && [...except, ...spec.rewiring.except].includes(called)) return document;
    if (!isObject(document) || !POD_OWNERS.includes(document.kind)) {
      const text = JSON.stringify(document);
      for (const secret of shared.filter((each) => text.includes(`"secretName":${JSON.stringify(each)}`)))
        problems.push(
          `- ${digText(document, "kind") ?? "?"} ${called ?? "with no name"}: it names ${secret}, and only a named ${POD_OWNERS.join(", ")} is rewired`,
        );
      return document;
    }
    const [rewired, name] = [rewire(spec, document), describeRef(refOf(document))];
    problems.push(...rewired.problems.map((problem) => `- ${name}: ${problem}`));
    const { namespace = spec.defaultNamespace } = document.metadata;
    if (rewired.workload === document) return document;
    if (namespace !== spec.defaultNamespace)
      problems.push(
        `- ${name}: its own Secrets go to ${spec.defaultNamespace}, so set the profile's namespace to ${namespace}`,
      );
    const ephemeral = ephemeralDataPath(spec, document);
    if (ephemeral)
      warn(
        `${name} is rewired, and its data is ${ephemeral}. If it already runs on the installer's Secrets, applying this ERASES that data: leave it out with --except ${shellWord(document.metadata.name)}.`,
      );
    return rewired.workload;
  };
  const result = documents.map(visit);
  const remedy =
    "Describe each under workloads in a profile that extends this one, or leave that workload out with --except NAME.";
  if (problems.length > 0) fail("source", "Not every workload can be rewired:", [...problems, remedy].join("\n"));
  return result;
}
