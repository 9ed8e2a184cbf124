import { existsSync } from "node:fs";
import { fail } from "../errors.js";
import { knowledgeOf } from "../install/knowledge.js";
import type { DiffOptions } from "../install/types.js";
import { warnOfExpiry } from "../issuance/authorities.js";
import { followMirrors } from "../issuers/mirror.js";
import { Install } from "../pipeline/install.js";
import { gather, observerOf, requireSource } from "../pipeline/sources.js";
import { readCaChain } from "../pki/ca-files.js";
import { expectedFromState } from "../plan/expected.js";
import { changesData, consumersOf, reportItems, restartOf } from "../plan/item-report.js";
import { planObjects } from "../plan/objects.js";
import { settledSecrets } from "../plan/settled.js";
import type { Report } from "../report/report.js";
import { caOf, emptyState } from "../state/state.js";
import { some } from "../text/words.js";

export async function diff(options: DiffOptions): Promise<Report> {
  const install = await Install.open(options);
  requireSource(options);
  const { spec, before, expected: known, now } = await knowledgeOf(install, options.record);
  if (before) warnOfExpiry(spec, before, now, install.log.warn);
  const { inventory, statuses } = await gather(install, spec, options, observerOf(spec, known?.install));
  const strangers = [...inventory.clusters.keys()].filter((name) => !statuses.some((status) => status.name === name));
  if (strangers.length > 0)
    install.log.warn(`The source has clusters that the profile lacks with these vars: ${some(strangers)}.`);
  const imported = [...spec.authorities.values()].flatMap(({ name, source }) =>
    source.kind === "import" && !known && existsSync(source.cert)
      ? [[name, readCaChain(source.cert).certificate] as const]
      : [],
  );
  // A mirror's copies are held to its source as it is now.
  const mirrored = followMirrors(spec, before ?? emptyState(spec.name), inventory, now);
  const followed = before
    ? []
    : [...mirrored.state.authorities].map(([name, { signer }]) => [name, caOf(mirrored.state, signer)] as const);
  const expected = before ? expectedFromState(mirrored.state) : known;
  const settled = before && (await settledSecrets(spec, mirrored.state, inventory, now));
  const items = [
    ...planObjects(spec, inventory, expected, now, { imported: new Map([...imported, ...followed]), settled }),
    ...mirrored.faults,
  ];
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
