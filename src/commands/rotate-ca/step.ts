// One stage: check the one before, change state, render.
import { fail } from "../../errors.js";
import { advance } from "../../install/advance.js";
import { commitFiles } from "../../install/files.js";
import { reportOf } from "../../install/generate-report.js";
import { secretRef } from "../../kube/objects.js";
import { hasSource } from "../../kube/options.js";
import type { Install, Snapshot } from "../../pipeline/install.js";
import { consumersOf, restartOf } from "../../plan/item-report.js";
import type { Spec } from "../../profile/spec.js";
import { KEEP, type Report } from "../../report/report.js";
import type { State } from "../../state/state.js";
import { count } from "../../text/words.js";
import { concerns, laggards, type Survey, survey } from "./gate.js";
import { begin, close, drop, issue, revert, rotatable, stageOf, withdraw } from "./stages.js";
import { voidedTokens } from "./tokens.js";
import type { RotateOptions, RotateReport, RotationStatus, Stage } from "./types.js";

export type Move = Stage | "abort" | "close";

export interface Stepped {
  readonly spec: Spec;
  readonly state: State;
  readonly names: readonly string[];
  /** Those that the step moved on. */
  readonly moved: readonly string[];
  readonly report: Report;
  readonly voidedTokens: RotateReport["voidedTokens"];
}

/** The stages that each move starts from. In any other, it has been done or is not due. */
const FROM: Record<Move, RotationStatus["stage"][]> = {
  trust: ["none"],
  issue: ["trust", "revert"],
  drop: ["issue"],
  abort: ["trust", "issue", "revert"],
  close: ["drop"],
};
const MOST_NAMED = 30;

export function requireState({ before }: Snapshot, install: Install): State {
  return (
    before ??
    fail(
      "state-missing",
      "There is no state, so there is nothing to rotate.",
      "Check --state, or run certgen adopt.",
      install.store.place,
    )
  );
}

function checkOrder(state: State, names: readonly string[], move: Move, { name }: RotateOptions): void {
  const stages = names.map((each) => stageOf(state, each));
  const [early] = names.filter(
    (_, index) => move === "drop" && (stages[index] === "trust" || stages[index] === "revert"),
  );
  if (early !== undefined)
    fail(
      "rotation",
      `${early} does not sign with its successor yet.`,
      `First: certgen rotate-ca ${name} --stage issue`,
    );
  if (move === "abort" && stages.includes("drop"))
    fail(
      "rotation",
      "The old CA has been dropped, so there is no way back.",
      `Finish with: certgen rotate-ca ${name} --auto`,
    );
  const dropped = names.some((each) => (state.authorities.get(each) ?? state.keyPairs.get(each))?.retired?.length);
  if (
    stages.every((stage) => stage === "none") &&
    (move === "issue" || move === "abort" || (move === "drop" && !dropped))
  ) {
    fail("rotation", `${name} is not being rotated.`, `Begin with: certgen rotate-ca ${name} --stage trust`);
  }
}

async function requireCaughtUp(
  install: Install,
  snapshot: Snapshot,
  state: State,
  names: readonly string[],
  seen: Survey | undefined,
  options: RotateOptions,
): Promise<void> {
  const lags = seen
    ? await laggards(install, snapshot, state, names, seen, options.confirmMembers ?? [])
    : ["nothing was checked: pass --context or --kubeconfig for the clusters, or --against what was applied"];
  if (lags.length === 0) return;
  if (options.force)
    return install.log.warn(
      `Going on by force, although ${count(lags.length, "thing")} lag${lags.length === 1 ? "s" : ""}: ${lags.slice(0, 3).join("; ")}`,
    );
  const lines = [
    ...lags.slice(0, MOST_NAMED),
    ...(lags.length > MOST_NAMED ? [`and ${lags.length - MOST_NAMED} more`] : []),
  ];
  const remedy = "Bring them along (certgen apply --restart) and run this again. --force goes on regardless.";
  fail(
    "rotation",
    `The stage ${stageOf(state, names[0] ?? "")} has not taken effect everywhere:`,
    [...lines.map((line) => `- ${line}`), remedy].join("\n"),
  );
}

export function step(install: Install, move: Move, options: RotateOptions): Promise<Stepped> {
  const { warn } = install.log;
  return install.transact(async (snapshot) => {
    const { spec, now } = snapshot;
    let state = requireState(snapshot, install);
    const names = rotatable(spec, state, options.name);
    checkOrder(state, names, move, options);
    const moved = names.filter((name) => FROM[move].includes(stageOf(state, name)));
    // Going back from `issue` is safe at once, since both CAs are still trusted. Taking the new one out again is not.
    const gated = moved.filter(
      (name) => move === "issue" || move === "drop" || (move === "abort" && stageOf(state, name) === "revert"),
    );
    const sourced = options.auto === true || hasSource(options);
    const seen = sourced && move !== "close" ? await survey(install, snapshot, options) : undefined;
    if (gated.length > 0) await requireCaughtUp(install, snapshot, state, gated, seen, options);
    const voided = move === "drop" || move === "abort" ? await voidedTokens(spec, state, gated, seen, warn) : [];

    for (const name of moved) {
      if (move === "trust") state = await begin(spec, state, name, now, warn, options.name === "all");
      else if (move === "issue") state = issue(spec, state, name);
      else if (move === "drop") state = drop(state, name, options.auto === true);
      else if (move === "close") state = close(state, name);
      else state = stageOf(state, name) === "issue" ? revert(spec, state, name) : withdraw(state, name);
    }
    const run = await advance(install, snapshot, { from: state });
    const stateOnly = options.stateOnly === true || (options.auto === true && options.outDir === undefined);
    const plan = await commitFiles(install, run, { ...options, stateOnly });
    const files = await reportOf(
      run,
      stateOnly ? undefined : (options.outDir ?? "out"),
      plan,
      (cluster) => install.includes(cluster),
      false,
    );
    const touched = spec.outputs
      .filter(({ holds }) => concerns(holds, moved))
      .map((output) => ({ cluster: output.cluster, ref: secretRef(output), verdict: KEEP }));
    const restarts = seen ? consumersOf(seen.inventory, touched).map(restartOf) : [];
    const { secrets, objects, summary } = files;
    return {
      spec,
      state: run.state,
      names,
      moved,
      report: { secrets, objects, clusters: seen?.statuses ?? files.clusters, restarts, summary },
      voidedTokens: voided,
    };
  });
}
