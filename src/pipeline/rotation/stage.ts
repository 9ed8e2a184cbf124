// One stage of a rotation: check the stage before it, and change the state.
import { fail } from "../../errors.js";
import { listMembers, NO_MEMBERS } from "../../fleet/list-members.js";
import { Inventory } from "../../inventory/inventory.js";
import type { Facts } from "../../plan/facts.js";
import {
  affectedBy,
  afterAction,
  checkOrder,
  namesFor,
  needsGate,
  passedOver,
  type RotationAction,
} from "../../plan/rotation/actions.js";
import { type Forecast, forecast } from "../../plan/rotation/forecast.js";
import { checkGate, signsForMembers } from "../../plan/rotation/gate.js";
import { peoplesKubeconfigs } from "../../plan/rotation/manual-steps.js";
import { type RotationStage, stageOf } from "../../plan/rotation/stages.js";
import type { PlannedObject } from "../../plan/secrets/objects.js";
import type { Spec } from "../../profile/spec.js";
import { listLines } from "../../report/lines.js";
import { makeReport, type Report } from "../../report/report.js";
import { type Stage, STAGES } from "../../state/stage-names.js";
import type { State } from "../../state/state.js";
import type { Warn } from "../../text/logger.js";
import { count, some } from "../../text/words.js";
import type { Install } from "../install.js";
import { fileSinks, modeOf, NO_SOURCES, type StateEdit } from "../job.js";
import { reconcile } from "../reconcile.js";
import { voidedTokens } from "./tokens.js";
import type { RotateRequest, VoidedToken } from "./types.js";

export interface StageResult {
  readonly spec: Spec;
  readonly state: State;
  readonly names: readonly string[];
  /** Those that the step moved on. */
  readonly moved: readonly string[];
  readonly report: Report;
  readonly voidedTokens: readonly VoidedToken[];
}

const MOST_NAMED = 30;

async function unmetPreconditions(
  install: Install,
  facts: Facts,
  state: State,
  names: readonly string[],
  request: RotateRequest,
): Promise<string[]> {
  const { spec, now, command, survey } = facts;
  if (survey === undefined)
    return ["nothing was checked: pass --context or --kubeconfig for the clusters, or --against what was applied"];
  const clusters = request.sources.live ? await install.clusters(spec) : undefined;
  const live = [...survey.inventory.clusters.values()].filter(({ source }) => source === "live");
  const { unmet, warnings } = await checkGate({
    spec,
    now,
    command,
    state,
    survey,
    names,
    confirmed: request.confirmed,
    unattended: request.auto === true,
    ownCredentials: new Map(
      clusters ? live.map(({ cluster }) => [cluster, clusters.api(cluster).transport.ownCertificates()]) : [],
    ),
    memberList: signsForMembers(spec, names) ? await listMembers(spec, survey.inventory, clusters) : NO_MEMBERS,
  });
  for (const warning of warnings) install.log.warn(warning);
  return unmet;
}

function refuseOrForce(
  { log, settings }: Install,
  spec: Spec,
  unmet: readonly string[],
  stage: RotationStage,
  force: boolean | undefined,
): void {
  if (unmet.length === 0) return;
  if (force)
    return log.warn(
      `--force: continuing although ${count(unmet.length, "check")} failed: ${unmet.slice(0, 3).join("; ")}`,
    );
  const lines = [
    ...unmet.slice(0, MOST_NAMED),
    ...(unmet.length > MOST_NAMED ? [`and ${unmet.length - MOST_NAMED} more`] : []),
  ];
  const remedy = [
    "Update those and run this again, or continue regardless with --force.",
    ...(spec.outputs.length > 0 ? ["To apply and restart:", settings.command(["apply", "--restart"])] : []),
  ];
  fail(
    "rotation",
    `The stage ${stage} has not taken effect everywhere:`,
    [...lines.map((line) => `- ${line}`), ...remedy].join("\n"),
  );
}

function warnOfPeople({ spec, moved }: StageResult, move: RotationAction, warn: Warn): void {
  const held = peoplesKubeconfigs(spec, moved);
  if (held.length === 0) return;
  const fresh = `Hand out the new ${some(held)} that --cert-dir writes before then.`;
  if (move === "trust")
    warn(`Kubeconfigs that people hold trust only the old CA, and stop working at the next stage. ${fresh}`);
  if (move === "issue") warn(`Client certificates that people hold stop working at the next stage. ${fresh}`);
}

function costAhead(
  facts: Facts,
  state: State,
  names: readonly string[],
  stagesOf: (name: string) => readonly Stage[],
): Forecast {
  return forecast(facts, state, facts.survey?.inventory ?? new Inventory(), names, stagesOf);
}

export function withBlocked(report: Report, workloads: readonly PlannedObject[]): Report {
  return makeReport({ ...report, objects: [...report.objects, ...listLines(workloads).objects] });
}

export async function runStage(install: Install, move: RotationAction, request: RotateRequest): Promise<StageResult> {
  const { name: target, auto = false, sources, signal } = request;
  const { warn } = install.log;
  let done: Pick<StageResult, "names" | "moved" | "voidedTokens"> = { names: [], moved: [], voidedTokens: [] };
  let [blocked, cost]: [PlannedObject[], Pick<Report, "restarts" | "reloads">] = [[], { restarts: [], reloads: [] }];
  const edit: StateEdit = {
    begins: (authority) => move === "trust" && (target === "all" || target === authority),
    async apply(facts, start) {
      const names = namesFor(facts, start, target).filter((name) => request.only?.includes(name) ?? true);
      checkOrder(facts, start, move, names, target);
      const ahead = costAhead(facts, start, move === "trust" ? affectedBy(move, start, names) : [], () => STAGES);
      blocked = [...ahead.pinned.values()].flat();
      const moved = affectedBy(move, start, names).filter((name) => !ahead.pinned.has(name));
      const undoes = (name: string): Stage => (stageOf(start, name) === "issue" ? "issue" : "drop");
      cost = costAhead(facts, start, moved, (name) =>
        move === "close" ? [] : [move === "abort" ? undoes(name) : move],
      );
      const gated = moved.filter((name) => needsGate(move, start, name));
      if (gated[0] !== undefined)
        refuseOrForce(
          install,
          facts.spec,
          await unmetPreconditions(install, facts, start, gated, request),
          stageOf(start, gated[0]),
          request.force,
        );
      for (const name of move === "trust" && target === "all" && !request.only ? passedOver(start, names) : [])
        warn(
          `${name} is NOT rotated: the profile says that someone else does that. State holds its key, so have them replace it.`,
        );
      const moving = { move, all: target === "all", unattended: auto };
      const state = moved.reduce((next, name) => afterAction(facts, next, name, moving, warn), start);
      done = {
        names,
        moved: moved.filter((name) => stageOf(state, name) !== stageOf(start, name)),
        voidedTokens: move === "issue" ? [] : await voidedTokens(install, facts, start, gated),
      };
      return { state, rotating: names };
    },
  };
  const { facts, state, report } = await reconcile(install, {
    mode: modeOf(request.dryRun),
    sources: move === "close" ? NO_SOURCES : sources,
    surveysAll: true,
    edit,
    force: request.force,
    asking: { timeouts: (source) => [source.timeout, request.timeout] },
    files: { ...fileSinks(request.files, auto ? "if-named" : "always"), listUnchanged: false },
    signal,
  });
  const { spec, survey } = facts;
  const certificates = report.certificates.filter(({ action }) => action !== "keep");
  const stepped = {
    spec,
    state,
    ...done,
    report: withBlocked(
      {
        ...report,
        clusters: survey?.statuses ?? report.clusters,
        restarts: cost.restarts,
        reloads: cost.reloads,
        certificates,
      },
      blocked,
    ),
  };
  if (!auto) warnOfPeople(stepped, move, warn);
  return stepped;
}
