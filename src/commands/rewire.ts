// Manifests in, and the same with each workload on its own Secrets out. It reads state only for its vars.
import { fail } from "../errors.js";
import { readPipedText } from "../files/read.js";
import { objectsIn } from "../kube/objects.js";
import { Install } from "../pipeline/install.js";
import { rewiredDocuments } from "../pipeline/rewiring.js";
import type { Settings } from "../pipeline/settings.js";
import { isGivenBack, POLICY_VERSIONS, type Spec } from "../profile/spec.js";
import { quote, some, suggest } from "../text/words.js";
import { mountsOf } from "../workloads/analysis/mounts.js";
import { programOf } from "../workloads/analysis/programs.js";
import { guardPolicy, mutatingPolicy } from "../workloads/rewiring/admission-policy.js";
import { patchesFor } from "../workloads/rewiring/patches.js";
import { ownSecretsOf } from "../workloads/rewiring/rewire.js";
import { parseSections } from "../yaml/manifests.js";
import { digText } from "../yaml/read.js";
import { editedSection } from "../yaml/trees.js";
import { toYaml } from "../yaml/write.js";

async function specFor(settings: Settings): Promise<Spec> {
  const install = await Install.open(settings);
  const { spec } = await install.read();
  if (spec.rewiring.shared.length === 0)
    fail(
      "profile",
      "It names no Secrets to move workloads off.",
      "Add a rewiring section: see docs/reference/profile.md.",
      install.profile.file,
    );
  if (isGivenBack(spec))
    fail(
      "usage",
      "This install was given back to its installer, so the Secrets that it would be moved to are gone.",
      "Take certgen rewire out of the installer's command.",
      install.store.place,
    );
  return spec;
}

/** `asPatches` gives only what changes, as kustomize patches. */
export async function rewireManifests(
  settings: Settings,
  except: readonly string[],
  asPatches = false,
): Promise<string> {
  const spec = await specFor(settings);
  const source = await readPipedText("It reads manifests on stdin.", "Pipe them in, or pass --policy VERSION.");
  const sections = parseSections(source, "stdin");
  const documents = sections.flatMap((section) => section.documents);
  if (documents.length === 0) fail("source", "It is empty.", "Check the command that feeds it.", "stdin");
  const objects = documents.map((document) => objectsIn(document, "stdin"));
  if (documents.some((document, index) => objects[index] === undefined && digText(document, "kind") === undefined))
    fail("source", "It holds something that is no Kubernetes object.", "Check the command that feeds it.", "stdin");
  const names = objects.flatMap((each) => each ?? []).map(({ metadata }) => metadata.name);
  const stranger = except.find((name) => !names.includes(name));
  if (stranger !== undefined)
    fail("usage", `The input has nothing named ${quote(stranger)}.`, suggest(stranger, names), "--except");

  const rewired = rewiredDocuments(spec, documents, except, settings.log.warn);
  const own = new Set(spec.workloads.flatMap(ownSecretsOf));
  const results = rewired.flatMap((document) => objectsIn(document, "stdin") ?? []);
  const workloads = results.filter((object) => programOf(spec, object));
  // Passing them through would look like success, and leave every pod on the shared key.
  if (
    except.length === 0 &&
    workloads.length > 0 &&
    !workloads.some((each) => mountsOf(each, "Secret").some((name) => own.has(name)))
  )
    fail(
      "source",
      `No workload mounts ${some(spec.rewiring.shared, 4)}, so nothing was rewired.`,
      "Set the vars that say which installer and instance this is.",
      "stdin",
    );
  if (asPatches) {
    const inputs = objects.flatMap((each) => each ?? []);
    return toYaml([{ patches: inputs.flatMap((old, index) => patchesFor(old, results[index] ?? old)) }]);
  }
  let at = 0;
  return sections
    .map((section) => editedSection(section, rewired.slice(at, (at += section.documents.length)), "stdin"))
    .join("");
}

export async function rewiringPolicy(settings: Settings, version: string): Promise<string> {
  if (!POLICY_VERSIONS.includes(version))
    fail(
      "usage",
      `${quote(version)} is no version of that API.`,
      "Use v1 from Kubernetes 1.36, and v1beta1 for 1.34 and 1.35.",
      "--policy",
    );
  const spec = await specFor(settings);
  return toYaml([...mutatingPolicy(spec, version), ...guardPolicy(spec)]);
}
