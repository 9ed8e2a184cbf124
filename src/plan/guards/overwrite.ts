// Refuses to put another CA in an existing object. Where state has no authority binding for it, its contents say which
// authority it is under.
import { entriesOfFile, entriesOfObject, type Entry } from "../../inventory/entries.js";
import { describeRef, isObject } from "../../kube/objects.js";
import { listPemFiles } from "../../render/pem-files.js";
import { isCurrent } from "../../sinks/out-dir.js";
import { latestOf } from "../../state/renewals.js";
import { type Trust, trustIn } from "../../state/state.js";
import { parseDocuments } from "../../yaml/read.js";
import type { Draft, Guard } from "../draft.js";
import type { Facts } from "../facts.js";
import { bundleHolder, outputHolder, trustNameOf } from "../trust/authority-bindings.js";

/** Something that is about to be written over, and the authority or key pair that it would then be under. */
interface Overwrite {
  readonly where: string;
  readonly name: string;
  readonly entries: () => readonly Entry[];
  readonly remedy: string;
}

function inClusters({ objects }: Draft, isBound: (holder: string) => boolean): Overwrite[] {
  return objects.flatMap(({ cluster, ref, observed, output, target, change }) => {
    const name = output ? trustNameOf(output.holds) : target?.authority;
    const holder = output ? outputHolder(output) : target && bundleHolder(target);
    if (!change || !observed || name === undefined || target?.key !== undefined || isBound(holder ?? "")) return [];
    const entries = (): Entry[] => entriesOfObject(cluster, { object: observed });
    return { where: `${describeRef(ref)} in ${cluster}`, name, entries, remedy: "give the new one another name" };
  });
}

function inOutDir({ outDir, before }: Facts, { rendering }: Draft, isBound: (holder: string) => boolean): Overwrite[] {
  return [...rendering.rendered.values()].flatMap(({ output, content }) => {
    const [name, file] = [trustNameOf(output.holds), outDir?.files.get(output.path)];
    const [, stored, revision = 0] = before?.outputs.get(output.path) ?? [];
    if (name === undefined || file === undefined || stored === undefined || stored === content) return [];
    if (isBound(outputHolder(output)) || !isCurrent(file, { content: stored, revision })) return [];
    const entries = (): Entry[] =>
      parseDocuments(file.text, output.path, "typed")
        .filter(isObject)
        .flatMap((object) => entriesOfObject(output.cluster, { object }));
    return { where: `${outDir?.root ?? ""}/${output.path}`, name, entries, remedy: "give the new one another name" };
  });
}

function inCertDir({ spec, certDir }: Facts, draft: Draft): Overwrite[] {
  if (certDir === undefined || draft.certDir?.changes.length === 0) return [];
  const files = listPemFiles(spec, certDir).flatMap(({ name, holds, content }) =>
    content === "cert" || content === "key" ? [] : [[name, trustNameOf(holds) ?? ""] as const],
  );
  return files.map(([file, name]) => ({
    where: `${certDir.root}/${file}`,
    name,
    entries: () => entriesOfFile({ file, bytes: Buffer.from(certDir.files.get(file) ?? "") }),
    remedy: "give the new one another file, or delete this one if nothing reads it any more",
  }));
}

export const swappedTrust: Guard = (facts, draft) => {
  const { spec, before } = facts;
  if (before === undefined) return undefined;
  const isBound = (holder: string): boolean => before.ties.has(holder);
  const anchorsOf = ({ trusted, retired = [] }: Trust): string[] => [...trusted, ...retired];
  for (const { where, name, entries, remedy } of [
    ...inClusters(draft, isBound),
    ...inOutDir(facts, draft, isBound),
    ...inCertDir(facts, draft),
  ]) {
    const held = entries().flatMap(({ certificates, publicKeys }) => [
      ...certificates.map(({ fingerprint }) => fingerprint),
      ...publicKeys,
    ]);
    const same = new Set(held.map((id) => latestOf(draft.state, id)));
    const isHeld = (trust: Trust | undefined): boolean =>
      trust !== undefined && anchorsOf(trust).some((id) => same.has(latestOf(draft.state, id)));
    const [former] = [...before.authorities, ...before.keyPairs].find(([, trust]) => isHeld(trust)) ?? [];
    if (former === undefined || isHeld(trustIn(draft.state, name))) continue;
    const [section, what] = spec.keyPairs.has(name) ? ["keyPairs", "key"] : ["authorities", "CA"];
    return {
      code: "ca-changed",
      where,
      message: `It holds the ${what} of ${former}, and the profile would put that of ${name} there in one step. Nothing was written.`,
      remedy: trustIn(before, name)
        ? `Put it back under ${former}, or ${remedy}.`
        : `If ${name} is ${former} renamed, add "startsAs: ${former}" to ${section}.${name}. If not, ${remedy}.`,
    };
  }
  return undefined;
};
