import { existsSync } from "node:fs";
import type { SourceOptions } from "../cluster/options.js";
import { fail } from "../errors.js";
import { some } from "../input/words.js";
import { warnOfExpiry } from "../issuance/authorities.js";
import { readCaChain } from "../pki/ca-files.js";
import { changesData, consumersOf, reportItems, restartOf } from "../plan/item-report.js";
import { planObjects } from "../plan/objects.js";
import type { Report } from "../plan/report.js";
import { knowledgeOf } from "./knowledge.js";
import { Install, type InstallOptions } from "./open.js";
import { gather, observerOf, requireSource } from "./sources.js";

export interface DiffOptions extends InstallOptions, SourceOptions {
  /** Read this keyless record in place of state. */
  readonly record?: string | undefined;
}

export async function diff(options: DiffOptions): Promise<Report> {
  const install = new Install(options);
  requireSource(options);
  const { spec, before, expected, now } = await knowledgeOf(install, options.record);
  if (before) warnOfExpiry(spec, before, now, install.voice.warn);
  const { inventory, statuses } = await gather(install, spec, options, observerOf(spec, expected?.install));
  const strangers = [...inventory.clusters.keys()].filter((name) => !statuses.some((status) => status.name === name));
  if (strangers.length > 0)
    install.voice.warn(`The source has clusters that the profile lacks with these vars: ${some(strangers)}.`);
  const imported = [...spec.authorities.values()].flatMap(({ name, source }) =>
    source.kind === "import" && !expected && existsSync(source.cert)
      ? [[name, readCaChain(source.cert).certificate] as const]
      : [],
  );
  const items = planObjects(spec, inventory, expected, now, new Map(imported));
  if (items.length === 0 && spec.outputs.length > 0 && (options.against?.length ?? 0) > 0) {
    fail(
      "source",
      "The source holds nothing that the profile can be compared with.",
      "Give it Secrets, or name its cluster with --cluster.",
      "--against",
    );
  }
  return reportItems(items, statuses, consumersOf(inventory, items.filter(changesData)).map(restartOf));
}
