// Refuses stale state, such as a restored backup. If anything was written from a later state, this one would roll it back.
import { describeRef, installOf, type KubeObject, refOf, REMOVAL_ANNOTATION, revisionOf } from "../../kube/objects.js";
import type { Reason } from "../../report/report.js";
import type { RevisionMark } from "../../sinks/files.js";
import { missedRemoval } from "../../state/removals.js";
import type { State } from "../../state/state.js";
import { digText } from "../../yaml/read.js";
import type { Draft } from "../draft.js";
import type { Facts, PlanRefusal, Snapshot } from "../facts.js";

type History = Pick<State, "id" | "revision" | "adopted" | "removals" | "outputs">;

export function historyOf({ before, record }: Pick<Snapshot, "before" | "record">): History | undefined {
  return before ?? (record && { ...record, removals: record.removals ?? [], outputs: new Map() });
}

export function stampOf(cluster: string, object: KubeObject, output?: string): RevisionMark {
  return {
    where: `${describeRef(refOf(object))} in ${cluster}`,
    install: installOf(object),
    revision: revisionOf(object),
    output,
    removal: digText(object, "metadata", "annotations", REMOVAL_ANNOTATION),
  };
}

/** A restored backup can reach the same revision through writes of its own, so revisions are compared for each output. */
export function whyStateIsStale(
  { install, revision, output, removal }: RevisionMark,
  history: History,
): Reason | undefined {
  if (install !== history.id) return undefined;
  const ours = history.outputs.get(output ?? "")?.[2] ?? history.revision;
  const removed = removal === undefined ? undefined : missedRemoval(history, removal);
  if (revision <= ours && removed === undefined) return undefined;
  const cause =
    revision > ours
      ? `was written at revision ${revision}, and this state has ${ours}`
      : `records a removal at revision ${removed ?? 0}, which this state lacks`;
  return { code: "revision", message: `${cause}: the state is an old copy` };
}

/** Without a draft it checks all that does not depend on one. */
export function staleState(facts: Facts, draft?: Draft): PlanRefusal | undefined {
  const known = historyOf(facts);
  if (known === undefined) return undefined;
  // A copy that is about to make the very same removal brings nothing back.
  const history = { ...known, removals: draft?.state.removals ?? known.removals };
  const inClusters = [
    ...[...(facts.survey?.inventory.clusters.values() ?? [])].flatMap(({ cluster, objects }) =>
      objects.map((object) => stampOf(cluster, object)),
    ),
    ...(draft?.objects ?? []).flatMap(({ cluster, observed, output, verdict }) =>
      observed && output && verdict.action !== "keep" ? stampOf(cluster, observed, output.path) : [],
    ),
  ];
  const inFiles = [facts.outDir, facts.certDir, facts.recordFile].flatMap((listing) => listing?.stamps ?? []);
  const remedies = new Map([
    [
      inClusters,
      "Use the latest state. If that is lost, move this one aside and adopt the install, with a context for that cluster too. Nothing was written.",
    ],
    [inFiles, "Use the latest state. To go back on purpose, remove the written files first."],
  ]);
  for (const [stamps, remedy] of remedies) {
    for (const stamp of stamps) {
      const reason = whyStateIsStale(stamp, history);
      if (reason === undefined) continue;
      const shown = { ...reason, message: `the state is an old copy: see ${stamp.where}` };
      return { code: "state-stale", where: stamp.where, message: `It ${reason.message}.`, remedy, reason: shown };
    }
  }
  return undefined;
}
