// Prints the table of docs/measurements.md. Name sections to run only those: npm run bench -- start fleet
import { statSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { writeDump } from "./dump.js";
import { certgen, folder, has, measured, medians, row, time } from "./measure.js";
import { bareCrypto, cfsslScript, kubeadm, KUBEADM_KEYS } from "./peers.js";
import { withVault } from "./vault.js";

const KARMADA = ["--profile", "karmada.yaml"];
/** 4 CAs, 25 certificates and the token key. */
const OUR_KEYS = 30;
const cwd = folder();
certgen(KARMADA, { cwd });

function start() {
  const functionConfig = { apiVersion: "certgen/v1", kind: "Secrets", profile: "karmada.yaml" };
  const input = JSON.stringify({
    apiVersion: "config.kubernetes.io/v1",
    kind: "ResourceList",
    items: [],
    functionConfig,
  });
  const times = medians(21, {
    node: () => time(process.execPath, ["-e", "0"]),
    first: () => certgen(KARMADA),
    rerun: () => certgen(KARMADA, { cwd }),
    diff: () => certgen(["diff", ...KARMADA, "--against", "out"], { cwd }),
    plugin: () => certgen(["kustomize"], { cwd, input }),
  });
  row("First run", times.first, "`node -e 0`", times.node);
  for (const [work, name] of [
    ["Rerun", "rerun"],
    ["`diff`", "diff"],
    ["The kustomize plugin", "plugin"],
  ])
    row(work, times[name], "`node -e 0`", times.node);
}

function peers() {
  if (has("cfssl") && has("cfssljson")) {
    const first = () => certgen(KARMADA);
    const rsa = medians(3, { first, cfssl: cfsslScript({ algo: "rsa", size: 3072 }) });
    row("First run", rsa.first, "cfssl, RSA-3072", rsa.cfssl);
    const ec = medians(11, { first, cfssl: cfsslScript({ algo: "ecdsa", size: 256 }) });
    row("First run", ec.first, "cfssl, P-256", ec.cfssl);
  } else console.error("Not measured: cfssl is not on PATH.");
  if (has("kubeadm")) {
    const times = medians(5, { ours: () => certgen([...KARMADA, "--set", "key=rsa-3072"]), kubeadm });
    row("RSA-3072, per key", times.ours / OUR_KEYS, "kubeadm, per key", times.kubeadm / KUBEADM_KEYS);
  } else console.error("Not measured: kubeadm is not on PATH.");
}

function fleet() {
  let [latest, peak] = [undefined, 0];
  function first(count) {
    latest = folder();
    writeFileSync(join(latest, "members"), Array.from({ length: count }, (_, index) => `member-${index}`).join("\n"));
    const run = measured([...KARMADA, "--members-from", "members"], { cwd: latest });
    peak = Math.max(peak, run.megabytes);
    return run.time;
  }
  const times = medians(3, {
    small: () => first(500),
    large: () => first(5000),
    add: () => certgen([...KARMADA, "--add", "members=one-more"], { cwd: latest }),
    audit: () => certgen(["audit", ...KARMADA, "--against", "out"], { cwd: latest }),
    diff: () => certgen(["diff", ...KARMADA, "--against", "out"], { cwd: latest }),
    bare: () => bareCrypto(5000),
  });
  row(`5,000 members (${peak} MB)`, times.large, "bare `node:crypto`", times.bare);
  for (const name of ["audit", "diff"])
    row(`\`${name}\` of 5,000 members`, times[name], "their first run", times.large);
  row("Adding one to 5,000", times.add, "their first run", times.large);
  row("5,000 members", times.large, "500 members", times.small);
}

function mesh() {
  const members = (count) => Array.from({ length: count }, (_, index) => `member-${index}`);
  const first = (count) => () => certgen(["--profile", "istio.yaml", "--set", `members=${members(count)}`]);
  const times = medians(5, { large: first(1000), small: first(100) });
  row("1,000 members with a CA each", times.large, "100 members", times.small);
}

async function vault() {
  if (!has("vault")) return console.error("Not measured: vault is not on PATH.");
  const members = Array.from({ length: 500 }, (_, index) => `member-${index}`);
  const args = [...KARMADA, "--set", "csrSigner=certgen", "--set", `members=${members}`];
  const times = await withVault((env) =>
    medians(5, {
      stored: () => certgen([...args, "--set", "keyStore=hashivault://transit"], { env }),
      local: () => certgen(args),
    }),
  );
  row("500 members, CA keys in Vault", times.stored, "CA keys in state", times.local);
}

/** In this process, on a clock that moves a day at a time. */
async function year() {
  const { generate } = await import("../dist/index.js");
  const [state, members] = [join(folder(), "state"), Array.from({ length: 100 }, (_, index) => `member-${index}`)];
  const set = { members, validity: "24h", agentValidity: "24h", reload: true };
  const start = Date.now();
  const run = (day) =>
    generate({
      profile: "karmada-hardened.yaml",
      state,
      outDir: join(state, "../out"),
      set,
      at: new Date(start + day * 86_400_000),
    });
  async function rerun(day) {
    const times = [];
    for (let round = 0; round < 21; round++) {
      const begun = performance.now();
      await run(day);
      times.push(performance.now() - begun);
    }
    return times.sort((a, b) => a - b)[10];
  }
  await run(0);
  const first = await rerun(0);
  for (let day = 1; day <= 365; day++) await run(day);
  const megabytes = (statSync(join(state, "karmada/state.json")).size / 1e6).toFixed(1);
  row(`Rerun after a year (${megabytes} MB of state)`, await rerun(365), "on the first day", first);
}

async function agents() {
  if (!has("kube-apiserver")) return console.error("Not measured: kube-apiserver is not on PATH.");
  const { rotationOf } = await import("./agents.js");
  for (const [way, isFar] of Object.entries({ token: false, Work: true }))
    row(`Rotation of 200 agents, by ${way}`, await rotationOf(200, isFar), "5 agents", await rotationOf(5, isFar));
}

function dumps() {
  const [small, large] = [1000, 10_000].map((count) =>
    measured(["diff", ...KARMADA, "--against", writeDump(cwd, count)], { cwd }),
  );
  row(
    `\`diff\` among 10,000 Secrets (${large.megabytes} MB)`,
    large.time,
    `among 1,000 (${small.megabytes} MB)`,
    small.time,
  );
}

console.log(`Node ${process.version}, ${availableParallelism()} cores, ${cpus()[0].model}\n`);
console.log("| Work | Time | Beside | Time | Ratio |\n| --- | --- | --- | --- | --- |");
const asked = process.argv.slice(2);
for (const section of [start, peers, fleet, mesh, vault, year, dumps, agents])
  if (asked.length === 0 || asked.includes(section.name)) await section();
