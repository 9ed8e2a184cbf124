import { fail } from "../../errors.js";
import { describeRef } from "../../kube/objects.js";
import { wantsLive } from "../../kube/options.js";
import { pause } from "../../kube/watch.js";
import { Install } from "../../pipeline/install.js";
import type { Spec } from "../../profile/spec.js";
import { makeReport, type Report } from "../../report/report.js";
import { MINUTE } from "../../text/time.js";
import { shellWord, some } from "../../text/words.js";
import { applyRound } from "../apply/apply.js";
import { refuseEarlierRotation, rotatable, stageOf, statusOf } from "./stages.js";
import { type Move, requireState, step, type Stepped } from "./step.js";
import type { RotateOptions, RotateReport } from "./types.js";

const NOTHING = makeReport({ secrets: [], objects: [], clusters: [], restarts: [] });

const AFTER = { revert: "--abort", trust: "--stage issue", issue: "--stage drop", drop: "--auto" };

function warnOfPeople({ spec, moved }: Stepped, move: Move, install: Install): void {
  const held = [...spec.certificates.values()].flatMap(({ kubeconfig }) =>
    kubeconfig && moved.includes(kubeconfig.trust) ? kubeconfig.file : [],
  );
  if (held.length === 0) return;
  const fresh = `Hand out the new ${some(held)} that --cert-dir writes`;
  if (move === "trust")
    install.log.warn(
      `Kubeconfigs that people hold trust only the old CA, and stop working at the stage issue. ${fresh} before then.`,
    );
  if (move === "issue")
    install.log.warn(`Client certificates that people hold stop working at the stage drop. ${fresh} before then.`);
}

/** A command with the flags of this run, ready to paste. */
function command(words: string, options: RotateOptions, checks: boolean): string {
  const {
    profile,
    state,
    ageKeyFile,
    outDir,
    certDir,
    record,
    kubeconfigs = [],
    contexts = [],
    against = [],
  } = options;
  const single = Object.entries({
    profile,
    state,
    "age-key-file": ageKeyFile,
    "out-dir": outDir,
    "cert-dir": certDir,
    record,
  });
  const repeated = Object.entries({
    kubeconfig: kubeconfigs,
    context: contexts,
    against: checks ? against : [],
  }).flatMap(([flag, values]) => values.map((value) => [flag, value]));
  const flags = [...single, ...repeated].flatMap(([flag, value]) =>
    value === undefined ? [] : `--${flag} ${shellWord(value)}`,
  );
  const source = checks && !wantsLive(options) && against.length === 0 ? ["--context CONTEXT"] : [];
  return ["certgen", words, ...flags, ...source].join(" ");
}

function nextSteps({ spec, state, names, report }: Stepped, options: RotateOptions, move: Move | undefined): string[] {
  const { name, outDir = "out", certDir } = options;
  const stages = new Set(names.map((each) => stageOf(state, each)));
  const changed = report.secrets.filter(({ action }) => action !== "keep");
  const targets = spec.bundleTargets.filter(({ authority }) => names.includes(authority));
  const bundles = move === "issue" ? [] : targets.filter(({ key }) => !key).map((target) => target.name);
  const byHand = [
    `  or by hand: kubectl apply --server-side -R -f ${outDir}/CLUSTER for ${some(new Set(changed.map(({ cluster }) => cluster)), 4)};`,
    ...(bundles.length > 0 ? [`  put the new bundle in ${some(bundles, 4)};`] : []),
    `  and restart, servers first, whatever mounts ${some(new Set(changed.map((secret) => secret.name)), 30)}.`,
  ];
  const [, then] = Object.entries(AFTER).find(([stage]) => stages.has(stage as keyof typeof AFTER)) ?? [];
  const lingering = new Set(
    move === "drop" || move === "abort" ? targets.filter(({ key }) => key).map(describeRef) : [],
  );
  const steps: string[] = [];
  if (changed.length > 0 || then)
    steps.push(`Apply and restart${move ? "" : ", if you have not"}: ${command("apply --restart", options, false)}`);
  if (changed.length > 0) steps.push(...byHand);
  if (changed.length > 0 && certDir === undefined)
    steps.push("Files that --cert-dir or --record wrote are brought up to date only by a run with those flags.");
  if (then) steps.push(`Then: ${command(`rotate-ca ${name} ${then}`, options, then !== "--auto")}`);
  else if (move === undefined) steps.push(`To begin: ${command(`rotate-ca ${name} --stage trust`, options, false)}`);
  else if (lingering.size > 0)
    steps.push(`Once the apiserver has restarted, apply takes the dropped CA out of ${some(lingering)}.`);
  return steps;
}

/** Applies and restarts. A dropped CA is taken out again until the server has reloaded, and it stays out. */
async function converge(install: Install, spec: Spec, options: RotateOptions, restart: boolean): Promise<Report> {
  const lingers = ({ objects }: Report): Report["objects"] =>
    objects.filter(
      (object) =>
        object.action === "blocked" &&
        spec.bundleTargets.some(({ key, name }) => key !== undefined && name === object.name),
    );
  for (const deadline = Date.now() + (options.timeout ?? (restart ? 5 * MINUTE : 0)); ; await pause(1000)) {
    const { report } = await applyRound(install, { ...options, restart });
    const lost = report.clusters.filter(({ name, status }) => status === "unreachable" && !spec.members.has(name));
    if (lost[0])
      fail(
        "cluster",
        lost[0].message ?? "",
        "The rotation is recorded in state. Run the same command to resume it.",
        `cluster ${lost[0].name}`,
      );
    const [stuck] = lingers(report);
    if (stuck === undefined) return report;
    if (Date.now() > deadline)
      fail(
        "rotation",
        `${stuck.reasons[0]?.message ?? ""}.`,
        "Run the same command again after that.",
        describeRef(stuck),
      );
  }
}

/** Every step reads where things stand from state, so a killed run resumes by being run again. */
async function runAll(install: Install, start: Stepped, options: RotateOptions): Promise<Stepped> {
  let [last, confirmMembers] = [start, options.confirmMembers];
  const voidedTokens: RotateReport["voidedTokens"][number][] = [];
  const at = (...stages: string[]): boolean => last.names.some((name) => stages.includes(stageOf(last.state, name)));
  const run = async (move: Move): Promise<void> => {
    last = await step(install, move, { ...options, confirmMembers });
    // What was confirmed was the stage before this one.
    if (last.moved.length > 0) confirmMembers = [];
    voidedTokens.push(...last.voidedTokens);
    warnOfPeople(last, move, install);
    if (move !== "close" && last.moved.length > 0) install.log.tell(`Stage ${move}: ${last.moved.join(", ")}.`);
  };
  const settle = async (): Promise<void> => {
    last = { ...last, report: await converge(install, last.spec, options, true) };
  };
  if (options.abort) {
    if (at("revert")) await settle();
    do {
      await run("abort");
      await settle();
    } while (at("trust", "issue", "revert"));
    return { ...last, voidedTokens };
  }
  if (!at("drop")) {
    if (!at("issue") || options.name === "all") await run("trust");
    for (const move of at("trust", "revert") ? (["issue", "drop"] as const) : (["drop"] as const)) {
      await settle();
      await run(move);
    }
  }
  await settle();
  const { report } = last;
  await run("close");
  return { ...last, report, voidedTokens };
}

export async function rotateCa(options: RotateOptions): Promise<RotateReport> {
  const { stage, auto, abort, dryRun } = options;
  if (stage && (auto || abort))
    fail("usage", "--stage runs one stage, so it does not go with --auto or --abort.", "Choose one.");
  if (auto && (dryRun || options.against?.length))
    fail("usage", "--auto works on live clusters.", "Leave out --dry-run and --against, or use --stage.");
  const install = await Install.open(options);
  const snapshot = install.snapshot(await install.store.read());
  const state = requireState(snapshot, install);
  const move = abort ? "abort" : stage;
  let last: Stepped = {
    spec: snapshot.spec,
    state,
    names: rotatable(snapshot.spec, state, options.name),
    moved: [],
    report: NOTHING,
    voidedTokens: [],
  };
  if (options.name === "all" && !abort && (auto || stage === "trust")) refuseEarlierRotation(state, last.names);
  if (auto) last = await runAll(install, last, options);
  else if (move) {
    last = await step(install, move, options);
    warnOfPeople(last, move, install);
    // Run again once the servers have restarted, drop clears what they had published.
    if (move === "drop" && last.moved.length === 0 && wantsLive(options)) {
      return {
        ...(await converge(install, last.spec, options, false)),
        rotations: last.names.map((name) => statusOf(state, name)),
        voidedTokens: [],
        next: [],
      };
    }
  }
  const rotations = last.names.map((name) => statusOf(last.state, name));
  return {
    ...last.report,
    rotations,
    voidedTokens: last.voidedTokens,
    next: auto ? [] : nextSteps(last, options, move),
  };
}
