// Rewiring other people's manifests, for the command and for the kustomize transformer.
import { fail } from "../errors.js";
import { describeRef, isObject, refOf } from "../kube/objects.js";
import type { Spec } from "../profile/spec.js";
import type { Warn } from "../text/logger.js";
import { shellWord } from "../text/words.js";
import { fleetingData } from "../workloads/data.js";
import { rewire } from "../workloads/rewire.js";
import { dig, digList, digMapping, digText } from "../yaml/read.js";

/** `except` names workloads to leave as they are. Lists are opened, and all else passes through. */
export function rewiredDocuments(
  spec: Spec,
  documents: readonly unknown[],
  except: readonly string[],
  warn: Warn,
): unknown[] {
  const problems: string[] = [];
  const visit = (document: unknown): unknown => {
    if (digText(document, "kind")?.endsWith("List") && Array.isArray(dig(document, "items")))
      return { ...digMapping(document), items: digList(document, "items").map(visit) };
    if (!isObject(document) || except.includes(document.metadata.name)) return document;
    const [rewired, name] = [rewire(spec, document), describeRef(refOf(document))];
    problems.push(...rewired.problems.map((problem) => `- ${name}: ${problem}`));
    const { namespace = spec.defaultNamespace } = document.metadata;
    if (rewired.workload === document) return document;
    if (namespace !== spec.defaultNamespace)
      problems.push(
        `- ${name}: its own Secrets go to ${spec.defaultNamespace}, so set the profile's namespace to ${namespace}`,
      );
    const fleeting = fleetingData(spec, document);
    if (fleeting)
      warn(
        `${name} is rewired, and its data is ${fleeting}. If it already runs on the installer's Secrets, applying this ERASES that data: leave it out with --except ${shellWord(document.metadata.name)}.`,
      );
    return rewired.workload;
  };
  const result = documents.map(visit);
  const remedy =
    "Describe each under workloads in a profile that extends this one, or leave that workload out with --except NAME.";
  if (problems.length > 0) fail("source", "Not every workload can be rewired:", [...problems, remedy].join("\n"));
  return result;
}
