// A rotation as steps. Each stage changes the state behind a gate, and an apply then brings the clusters along.
import { fail } from "../../errors.js";
import type { Facts } from "../../plan/facts.js";
import {
  affectedBy,
  afterAction,
  checkOrder,
  namesFor,
  passedOver,
  type RotationAction,
} from "../../plan/rotation/actions.js";
import { blockersOf } from "../../plan/rotation/data-loss.js";
import { isWithdrawn, movedBetween, type RotationStage, stagesIn } from "../../plan/rotation/stages.js";
import { withPlannedRequests } from "../../plan/trust/requests.js";
import { isNamedBy } from "../../profile/spec.js";
import type { Stage } from "../../state/stage-names.js";
import type { State } from "../../state/state.js";
import { groupBy } from "../../text/lists.js";
import { some } from "../../text/words.js";
import { applyJob, fileSinks, modeOf, NO_SOURCES, type Rotating, type RunRequest } from "../job.js";
import type { Install } from "../install.js";
import type { Reconciled } from "../reconcile.js";
import type { Step } from "../steps.js";
import { stageGate } from "./gate.js";
import type { RotationRun } from "./types.js";

const TITLES: Record<RotationAction, string> = {
  trust: "Stage trust: trust the new CA or key beside the old one",
  users: "Sign the users with the new CA, and wait until they have their kubeconfigs",
  issue: "Stage issue: sign with the new one",
  drop: "Stage drop: stop trusting the old one",
  abort: "Go back one stage",
  close: "Record that the rotation is over",
};

export function isRotated(authority: string | undefined, { name, only }: Pick<RotationRun, "name" | "only">): boolean {
  return authority !== undefined && (name === "all" ? (only?.includes(authority) ?? true) : isNamedBy(name, authority));
}

export function rotating({ name, only }: RotationRun, action: RotationAction): Rotating {
  return {
    begins: (authority) => action === "trust" && (name === "all" || isNamedBy(name, authority)),
    names: (facts, state) => namesFor(facts, state, name).filter((each) => only?.includes(each) ?? true),
  };
}

export function stageStep(rotation: RotationRun, action: RotationAction): Step {
  const { install, name: target, isUnattended, signal } = rotation;
  const { warn, tell } = install.log;
  const scope = rotating(rotation, action);
  const due = (facts: Facts, state: State): string[] => {
    const names = scope.names(facts, state);
    checkOrder(facts, state, action, names, target);
    const affected = affectedBy(action, state, names);
    return affected.filter((name) => action !== "trust" || blockersOf(facts, state, name).length === 0);
  };
  return {
    title: TITLES[action],
    install,
    job: {
      mode: "write",
      sources: action === "close" ? NO_SOURCES : rotation.sources,
      surveysAll: true,
      rotating: scope,
      force: rotation.force,
      asking: { timeouts: (source) => [source.timeout, rotation.timeout] },
      files: { ...fileSinks(rotation.files, isUnattended ? "if-named" : "always"), listUnchanged: false },
      signal,
    },
    gate: stageGate(rotation, action, due),
    next(state, facts) {
      const all = target === "all";
      for (const name of action === "trust" && all && !rotation.only
        ? passedOver(state, scope.names(facts, state))
        : [])
        warn(
          `${name} is NOT rotated: the profile says that someone else does that. State holds its key, so have them replace it.`,
        );
      const how = { move: action, all, unattended: isUnattended, onto: rotation.onto };
      return due(facts, state).reduce((next, name) => afterAction(facts, next, name, how, warn), state);
    },
    afterwards({ facts, state }) {
      const moved = movedBetween(facts.before, state);
      if (isUnattended && action !== "close" && moved.length > 0) tell(`Stage ${action}: ${some(moved, 12)}.`);
    },
  };
}

/** It changes nothing but state, and the present CAs go on signing. */
export function requestStep(install: Install, request: RunRequest, names: readonly string[], all: boolean): Step {
  return {
    title: "Make a key and a request for each new CA that a person has signed",
    install,
    job: {
      mode: modeOf(request.dryRun),
      sources: NO_SOURCES,
      rotating: { begins: () => false, names: () => names },
      files: { ...fileSinks(request.files, "if-named"), listUnchanged: false },
    },
    next: (state) => withPlannedRequests(state, names, all),
  };
}

function requireAgents({ force, confirmed }: RotationRun, { moves }: Reconciled): void {
  const failed = [...(moves?.outcomes ?? [])].filter(([member, { fault }]) => fault && !confirmed.includes(member));
  if (failed.length === 0 || force) return;
  const lines = [...groupBy(failed, ([, { fault = "" }]) => fault)].map(
    ([fault, same]) =>
      `- ${some(
        same.map(([member]) => member),
        30,
      )}: ${fault}`,
  );
  const remedy = "Mend that, and run the same command to resume. To go on without a member, add --leave-behind NAME.";
  fail(
    "rotation",
    "The rotation has stopped, since not every agent has taken this stage:",
    [...lines, remedy].join("\n"),
  );
}

export function applyStep(rotation: RotationRun, stage: Stage): Step {
  const { install } = rotation;
  const job = applyJob(rotation, { restart: true, announced: true, agents: rotation.movesAgents ? "await" : "skip" });
  return {
    title: `Write the Secrets${rotation.abort ? "" : ` of the stage ${stage}`}, and reload or restart what reads them`,
    install,
    job,
    converges: true,
    stage,
    afterwards: (run) => requireAgents(rotation, run),
  };
}

/** From any stage to the end, or to the wait for users, or with `abort`, back to the old CA. */
export function allSteps(rotation: RotationRun): Step[] {
  const isOurs = (name: string): boolean => isRotated(name, rotation);
  const at =
    (...stages: RotationStage[]) =>
    (state: State): boolean =>
      [...stagesIn(state)].some(([name, stage]) => isOurs(name) && stages.includes(stage));
  const [take, apply] = [stageStep.bind(undefined, rotation), applyStep.bind(undefined, rotation)];
  const isAborting = (state: State): boolean =>
    [...stagesIn(state).keys()].some((name) => isOurs(name) && isWithdrawn(state, name));
  if (rotation.abort)
    return [
      { ...apply("issue"), isDue: at("revert") },
      take("abort"),
      { ...apply("issue"), isDue: at("revert") },
      { ...take("abort"), isDue: at("revert") },
      apply("drop"),
      { ...take("close"), isDue: at("drop") },
    ];
  const trusting = [
    { ...apply("drop"), isDue: isAborting },
    { ...take("close"), isDue: isAborting },
    { ...take("trust"), isDue: (state: State) => at("none")(state) && !at("drop")(state) },
    { ...apply("trust"), isDue: at("trust", "revert") },
  ];
  if (rotation.waitForUsers) return [...trusting, { ...take("users"), isDue: at("trust", "revert") }];
  return [
    ...trusting,
    { ...take("issue"), isDue: at("trust", "revert") },
    { ...apply("issue"), isDue: at("issue") },
    { ...take("drop"), isDue: at("issue") },
    apply("drop"),
    { ...take("close"), isDue: at("drop") },
  ];
}
