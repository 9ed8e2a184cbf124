// The step runner, for work that takes several reconciles: a rotation, a migration or a revocation. Each step reads from
// state whether it is due, and finds its work in the clusters, so a run that was killed resumes by being run again.
import { poll } from "../clock.js";
import { CertgenError, type Fault } from "../errors.js";
import type { Facts, GateResult } from "../plan/facts.js";
import { type Assumed, planAhead } from "../plan/look-ahead.js";
import { costOf, endsPods } from "../plan/workloads/rollout.js";
import { withGenerations } from "../profile/generations.js";
import { costLines } from "../report/cost.js";
import { type Holders, lockoutLines, NO_HOLDERS } from "../report/holders.js";
import { listLines } from "../report/lines.js";
import { lastOfEach } from "../report/merge.js";
import { makeReport, NO_REPORT, type Report } from "../report/report.js";
import type { State } from "../state/state.js";
import type { Logger } from "../text/logger.js";
import { some } from "../text/words.js";
import { refuseUnsafeRestart } from "../workloads/analysis/obstacles.js";
import { applyUntilConverged } from "./converge.js";
import type { Install } from "./install.js";
import type { Job } from "./job.js";
import { reconcile, type Reconciled } from "./reconcile.js";

/** What must hold before a step is taken. */
export interface Gate<Seen = unknown> {
  /** Asks the clusters whatever the facts do not tell. */
  read(facts: Facts, state: State): Promise<Seen> | Seen;
  /** Pure. */
  judge(seen: Seen): Promise<GateResult> | GateResult;
  fault(unmet: readonly string[], seen: Seen): Fault;
  /** Once it has opened, and before the state changes. */
  onOpen?(seen: Seen): Promise<void>;
  /** How long to wait for it. By default it is tried once. */
  readonly timeout?: number;
}

export class ClosedGate extends CertgenError {
  constructor(
    fault: Fault,
    readonly unmet: readonly string[],
    readonly isFinal = false,
  ) {
    super(fault);
  }
}

export interface Step {
  readonly title: string;
  /** It has the step's vars, and the clusters that the step may touch. */
  readonly install: Install;
  /** The reconcile that stores `next`, and makes whatever keys that calls for. */
  readonly job: Job;
  /** By default it is. */
  isDue?(state: State): boolean;
  readonly gate?: Gate;
  /** Pure. Without it, the step only brings the clusters to the state. */
  next?(state: State, facts: Facts): State;
  /** Repeat the job until the clusters show the state. */
  readonly converges?: boolean;
  /** It is only foreseen, for a person to take later, so a restart that would be refused is only reported. */
  readonly isLeftToUser?: boolean;
  /** What its restarts are listed under. */
  readonly stage?: string;
  /** Tells the user, or throws if the step has not done its work. */
  afterwards?(run: Reconciled): Promise<void> | void;
}

/** How far the work has come. */
export interface Progress {
  readonly state: State;
  readonly taken: readonly { readonly step: Step; readonly report: Report }[];
  /** Makes it a dry run, in which every gate passes and nothing is read or written. */
  readonly assumed?: Assumed | undefined;
}

type Outcome = Omit<Progress, "taken"> & { readonly report: Report };

export function dryRunFrom(assumed: Assumed, state = assumed.state): Progress {
  return { state, taken: [], assumed };
}

/** Takes one step, whether or not it is due. */
export async function takeStep(step: Step): Promise<Reconciled> {
  const { install, job, gate } = step;
  const edit = async (facts: Facts, state: State): Promise<State> => {
    const seen = await gate?.read(facts, state);
    const { unmet = [], warnings = [], isFinal } = (await gate?.judge(seen)) ?? {};
    for (const warning of warnings) install.log.warn(warning);
    if (unmet.length > 0) install.log.waiting(`this to change: ${some(unmet, 1)}`);
    if (gate && unmet.length > 0) throw new ClosedGate(gate.fault(unmet, seen), unmet, isFinal);
    await gate?.onOpen?.(seen);
    return step.next?.(state, facts) ?? state;
  };
  const attempt = (): Promise<Reconciled | ClosedGate> =>
    (step.converges ? applyUntilConverged : reconcile)(install, gate || step.next ? { ...job, edit } : job).catch(
      (error: unknown) => (error instanceof ClosedGate ? error : Promise.reject(error as Error)),
    );
  const wait = { clock: install.settings.clock, timeout: gate?.timeout ?? 0, interval: 1000, signal: job.signal };
  const run = await poll(wait, attempt, (each) => !(each instanceof ClosedGate) || each.isFinal);
  if (run instanceof ClosedGate) throw run;
  await step.afterwards?.(run);
  return run;
}

async function foresee(step: Step, before: State, assumed: Assumed): Promise<Outcome> {
  const state = step.next?.(before, assumed.facts) ?? before;
  if (step.job.clusters === undefined) return { state, report: NO_REPORT, assumed };
  const spec = withGenerations(step.install.specWith(state.vars), state.generations);
  const ahead = await planAhead(assumed, spec, state, step.job.clusters, step.install.includes);
  for (const rollout of step.isLeftToUser ? [] : ahead.restarts.filter(endsPods))
    refuseUnsafeRestart(rollout, rollout.approach.obstacle);
  const { restarts, reloads } = costOf(ahead.restarts);
  const report = makeReport({
    ...NO_REPORT,
    ...listLines(ahead.objects),
    restarts: [...restarts, ...ahead.agents],
    reloads,
  });
  return { state, report, assumed: ahead.assumed };
}

export async function runSteps(steps: readonly Step[], from: Progress): Promise<Progress> {
  let progress = from;
  for (const step of steps) {
    const { state, taken, assumed } = progress;
    if (step.isDue?.(state) === false) continue;
    if (!assumed) step.install.log.step(step.title);
    const done: Outcome = await (assumed ? foresee(step, state, assumed) : takeStep(step));
    progress = { state: done.state, assumed: done.assumed, taken: [...taken, { step, report: done.report }] };
  }
  return progress;
}

export function titlesOf({ taken }: Progress): string[] {
  return taken.map(({ step }) => step.title);
}

/** The restarts and reloads of all the steps. */
export function costOfSteps({ taken }: Progress): Pick<Report, "restarts" | "reloads"> {
  return {
    restarts: taken.flatMap(({ step: { stage }, report }) => report.restarts.map((each) => ({ ...each, stage }))),
    reloads: lastOfEach(taken.flatMap(({ report }) => report.reloads)),
  };
}

/** Says once what the foreseen steps will cost, before the first is taken. */
export function announce(log: Logger, foreseen: Progress, lockouts: Holders = NO_HOLDERS): void {
  log.expect(foreseen.taken.length);
  tellCost(log, costOfSteps(foreseen), lockouts);
}

export function tellCost(log: Logger, cost: Pick<Report, "restarts" | "reloads">, lockouts: Holders): void {
  for (const line of [...costLines(cost), ...lockoutLines(lockouts)]) log.tell(line);
}
