// commit, for files: the state first, then the output, all under one lock.
import { relative, resolve } from "node:path";
import { fail } from "../errors.js";
import type { Install } from "../pipeline/install.js";
import { planCertDir } from "../sinks/cert-dir.js";
import { type FileChanges, hasChanges, noChanges, refuseForeign, refuseLater, writeChanges } from "../sinks/files.js";
import { type OutDirPlan, planOutDir } from "../sinks/out-dir.js";
import { readRecordIfPresent, recordText } from "../state/record.js";
import { some } from "../text/words.js";
import type { Advance } from "./advance.js";
import type { FileOptions } from "./types.js";

export function planRecord(file: string, { before, state }: Advance): FileChanges {
  const changes = noChanges();
  const held = readRecordIfPresent(file);
  if (held && before === undefined && held.name === state.name) {
    const remedy = "Pass the --state that wrote it, or run certgen adopt against the install. A new CA would split it.";
    fail("state-missing", "There is no state, but this records an install of the profile.", remedy, file);
  }
  if (held && held.id !== state.id) refuseForeign(file);
  if (held && held.revision > (before?.revision ?? 0)) refuseLater(file, held.revision, before?.revision ?? 0);
  if (held?.revision !== state.revision || state !== before)
    changes.write.push({ path: file, mode: 0o644, text: () => recordText(state) });
  return changes;
}

/** With nothing to do it takes no lock, so not even a folder's time changes. */
export async function commitFiles(install: Install, run: Advance, options: FileOptions): Promise<OutDirPlan> {
  const { outDir = "out", certDir, record } = options;
  const { before, state, spec, rendering } = run;
  if (!relative(resolve(outDir), resolve(install.store.place)).startsWith("..")) {
    install.log.warn(
      `The state lies inside the output folder. Removing ${outDir} would lose the CAs: use another --state.`,
    );
  }
  // Even with no manifests to write, the output is where lost state shows.
  const wanted = !options.stateOnly || before === undefined;
  const surveyed = wanted
    ? planOutDir(outDir, before, state, rendering, (cluster) => install.includes(cluster))
    : undefined;
  const plan =
    surveyed && !options.stateOnly
      ? surveyed
      : { changes: noChanges(), differing: new Map(), orphans: new Map(), strays: [] };
  if (plan.strays.length > 0) {
    install.log.warn(
      `${some(plan.strays, 3)}: from before adopt, and not in the profile with these vars. State may lack their keys, so they stay.`,
    );
  }
  const changes = [plan.changes];
  if (certDir !== undefined) changes.push(planCertDir(certDir, before, state, spec, install.log.warn));
  if (record !== undefined) changes.push(planRecord(record, run));
  if (options.dryRun || (state === before && !changes.some(hasChanges) && !install.store.isUntidy(state))) return plan;
  await install.store.commit(before, state, async () => {
    for (const part of changes) await writeChanges(part);
  });
  return plan;
}
