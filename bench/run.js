// Prints the table of docs/performance.md.
import { availableParallelism, cpus } from "node:os";
import { writeDump } from "./dump.js";
import { certgen, folder, measured, medians, row, time } from "./measure.js";

const KARMADA = ["--profile", "karmada.yaml"];
console.log(`Node ${process.version}, ${availableParallelism()} cores, ${cpus()[0].model}\n`);
console.log("| Work | Time | Beside | Time | Ratio | Target, at most |\n| --- | --- | --- | --- | --- | --- |");

const cwd = folder();
certgen(KARMADA, { cwd });
const quick = medians(15, {
  node: () => time(process.execPath, ["-e", "0"]),
  first: () => certgen(KARMADA),
  rerun: () => certgen(KARMADA, { cwd }),
});
row("`karmada.yaml`, first run", quick.first, "`node -e 0`", quick.node, 7);
row("Rerun", quick.rerun, "`node -e 0`", quick.node, 4);

const dumps = [1000, 10_000].map((count) => writeDump(cwd, count));
const [small, large] = dumps.map((file) => measured(["diff", ...KARMADA, "--against", file], { cwd }));
row(
  `\`diff\`, 10,000 other Secrets (${large.megabytes} MB)`,
  large.time,
  `1,000 (${small.megabytes} MB)`,
  small.time,
  10,
);
