import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";

export const BIN = resolve(import.meta.dirname, "../bin/certgen.cjs");
const scratch = mkdtempSync(join(tmpdir(), "certgen-bench-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));
process.env.PATH += delimiter + resolve(import.meta.dirname, "../.tools/bin");
// Node parses these certificates at every start, which would pad the baseline and flatter every ratio to it.
delete process.env.NODE_EXTRA_CA_CERTS;

export const folder = () => mkdtempSync(join(scratch, "run-"));
export const has = (program) => spawnSync("sh", ["-c", `command -v ${program}`]).status === 0;

/** The wall time of a whole process, in milliseconds. */
export function time(program, args, { cwd = folder(), ...options } = {}) {
  const start = performance.now();
  const { status, stderr } = spawnSync(program, args, { cwd, encoding: "utf8", maxBuffer: 1 << 28, ...options });
  if (status !== 0) throw new Error(`${program} ${args.join(" ")} failed: ${stderr}`);
  return performance.now() - start;
}

export const certgen = (args, options) => time(process.execPath, [BIN, ...args], options);

/** Takes turns among the jobs, so that a busy moment slows them all, and gives each one's median. */
export function medians(rounds, jobs) {
  const samples = Object.keys(jobs).map((name) => [name, []]);
  for (let round = 0; round < rounds; round++) for (const [name, values] of samples) values.push(jobs[name]());
  return Object.fromEntries(samples.map(([name, values]) => [name, values.sort((a, b) => a - b)[values.length >> 1]]));
}

export function row(work, ours, beside, theirs) {
  const ms = (value) => `${Math.round(value).toLocaleString("en")} ms`;
  const ratio = ours / theirs;
  console.log(`| ${work} | ${ms(ours)} | ${beside} | ${ms(theirs)} | ${Number(ratio.toPrecision(3))} |`);
}

/** One run of certgen, with its peak resident memory. */
export function measured(args, options) {
  const [hook, report] = [join(scratch, "peak.cjs"), join(scratch, "peak")];
  writeFileSync(
    hook,
    `process.on("exit", () => require("fs").writeFileSync(${JSON.stringify(report)}, String(process.resourceUsage().maxRSS)));`,
  );
  const elapsed = time(process.execPath, ["-r", hook, BIN, ...args], options);
  return { time: elapsed, megabytes: Math.round(Number(readFileSync(report, "utf8")) / 1000) };
}
