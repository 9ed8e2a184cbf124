// What to do after a stage that a person ran.
import { describeRef } from "../../kube/objects.js";
import type { FileSinks } from "../../pipeline/job.js";
import type { RotationResult } from "../../pipeline/rotation/run.js";
import type { RotationAction } from "../../plan/rotation/actions.js";
import { isWithdrawn, type RotationStage, stageOf } from "../../plan/rotation/stages.js";
import { isForHosts } from "../../profile/spec.js";
import { asList } from "../../profile/vars.js";
import type { CommandLine } from "../../text/command-line.js";
import { shellWord, some } from "../../text/words.js";

/** The flags that follow each stage. Of several authorities, the one that is furthest behind decides. */
const AFTER: [RotationStage, string[]][] = [
  ["revert", ["--abort"]],
  ["trust", ["--stage", "issue"]],
  ["issue", ["--stage", "drop"]],
  ["drop", ["--auto"]],
];

function byHand({ spec, report }: RotationResult, { outDir }: FileSinks, bundles: readonly string[]): string[] {
  const meshed = new Set(spec.outputs.flatMap((output) => output.meshed ?? []));
  const changed = report.secrets.filter(({ action }) => action !== "keep");
  const clusters = some(new Set(changed.map(({ cluster }) => cluster)), 4);
  return [
    `  or by hand: kubectl apply --server-side -R -f ${shellWord(`${outDir}/CLUSTER`)} for ${clusters};`,
    ...(bundles.length > 0 ? [`  put the new bundle in ${some(bundles, 4)};`] : []),
    `  and restart, servers first, whatever mounts ${some(new Set(changed.map(({ name }) => name)), 30)}, but no pod with data on emptyDir.`,
    ...(meshed.size > 0
      ? [`  For a new root, then restart every pod that has one of the labels ${some(meshed)}.`]
      : []),
  ];
}

export function nextSteps(
  stepped: RotationResult,
  target: string,
  move: RotationAction | undefined,
  files: FileSinks,
  command: CommandLine,
): string[] {
  const { spec, state, names, report } = stepped;
  const changed = report.secrets.some(({ action }) => action !== "keep");
  const targets = spec.bundleTargets.filter(({ authority }) => names.includes(authority));
  const bundles = move === "issue" ? [] : targets.filter(({ key }) => !key).map(({ name }) => name);
  const lingering = new Set(
    move === "drop" || move === "abort" ? targets.filter(({ key }) => key).map(describeRef) : [],
  );
  const [, next] = AFTER.find(([stage]) => names.some((name) => stageOf(state, name) === stage)) ?? [];
  const then = names.some((name) => isWithdrawn(state, name)) ? ["--abort", "--auto"] : next;
  const stored = move !== undefined;

  const steps: string[] = [];
  if (isForHosts(spec) && (move ?? then))
    steps.push(
      `Copy the files${files.certDir ? ` in ${files.certDir}` : ""} to their hosts, and restart what reads them, servers first.`,
    );
  else if (changed || then)
    steps.push(`Apply and restart${move ? "" : ", if you have not"}: ${command(["apply", "--restart"], { stored })}`);
  if (changed && files.manifests) steps.push(...byHand(stepped, files, bundles));
  if (
    changed &&
    files.manifests &&
    names.includes(spec.agents?.authority ?? "") &&
    spec.agents &&
    asList(state.vars.get(spec.agents.list)).length > 0
  )
    steps.push("Only apply --restart moves the agents of attached members.");
  if (changed && !files.certDir)
    steps.push("If you keep files from --cert-dir, pass that flag to bring them up to date.");
  const source = isForHosts(spec) ? "files" : true;
  if (then) steps.push(`Then: ${command(["rotate-ca", target, ...then], { stored, needsSource: source })}`);
  else if (move === undefined) steps.push(`To begin: ${command(["rotate-ca", target, "--stage", "trust"])}`);
  else if (lingering.size > 0)
    steps.push(`Once the apiserver has restarted, apply takes the dropped CA out of ${some(lingering)}.`);
  return steps;
}
