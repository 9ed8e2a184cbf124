// Random lives of an install. Every credential that was ever issued is kept, and tried on a real apiserver after each step.
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, it, onTestFinished } from "vitest";
import { adopt, apply, history, revoke, rotateCa } from "../src/index.ts";
import { ControlPlane, crd, until } from "./support/control-plane.js";
import { groupReaders, opened, serialOf } from "./support/credentials.js";
import { describeLive } from "./support/tools.js";
import { credential, text, Workspace } from "./support/workspace.js";

const SEEDS = (process.env.CERTGEN_TEST_SEED ?? "1,2").split(",").map(Number);
const STEPS = Number(process.env.CERTGEN_TEST_CASES ?? 25);
const [NS, SCHEDULER, MEMBERS] = ["karmada-system", "karmada-scheduler-config", ["a", "b"]];
const entry = (name) => ({ name, vars: { namespace: `in-${name}` } });

const name = fc.constantFrom(SCHEDULER, ...MEMBERS);
const member = fc.constantFrom(...MEMBERS);
const step = (weight, ...parts) => ({ weight, arbitrary: fc.tuple(fc.constant(parts[0]), ...parts.slice(1)) });
const STEP = fc.oneof(
  step(2, "renew", name),
  step(5, "revoke", name, fc.boolean()),
  step(3, "rotate"),
  step(1, "abort"),
  step(2, "remove", member, fc.boolean()),
  step(3, "add", member),
  step(2, "lose", fc.boolean(), fc.boolean()),
  step(1, "harden"),
  step(1, "group"),
);

class Life {
  w = new Workspace();
  members = new Set(MEMBERS);
  /** By serial number. */
  kept = new Map();
  /** What certgen has ever called revoked. It must not take that back when it loses its state. */
  revoked = new Set();
  hasGroupBinding = false;

  constructor(plane, profile) {
    Object.assign(this, { plane, profile });
    this.kubeconfig = plane.kubeconfigFor(plane.admin, "all", ["karmada-host", "karmada-apiserver", ...MEMBERS]);
    this.hostOnly = plane.kubeconfigFor(plane.admin, "host", ["karmada-host", ...MEMBERS]);
  }

  options = (more) => ({ profile: this.profile, state: this.w.path(".certgen"), kubeconfig: this.kubeconfig, ...more });
  vars = (members = this.members) => ({ members: [...members].map(entry), apiserverUrl: this.plane.url });
  apply = (more) => apply(this.options({ set: this.vars(), ...more }));
  stage = () => this.w.state().authorities.main.rotation?.stage ?? "none";
  secret = async (namespace, name) => (await this.plane.api(`/api/v1/namespaces/${namespace}/secrets/${name}`)).body;

  renew = (name) => (name === SCHEDULER || this.members.has(name)) && this.apply({ renew: name });
  add = (name) => this.members.add(name) && this.apply();
  remove = (name, prune) => this.members.delete(name) && this.apply({ prune });
  harden() {
    this.profile = "karmada-hardened.yaml";
    return this.apply();
  }

  async revoke(name, auto) {
    const id = name === SCHEDULER ? name : `agent/${name}`;
    const wasOpen = this.w.state().revocations?.[id]?.isOpen;
    // After lost state, nothing may be left of a member that was removed.
    const report = await revoke(this.options({ name, auto })).catch((error) => {
      if (this.members.has(name) || !/There is no component or member/.test(error.message)) throw error;
    });
    expect(wasOpen, "a revocation that was left with steps to take").toBeFalsy();
    if (report?.finished) for (const [serial, each] of this.kept) if (each.name === name) this.revoked.add(serial);
    return report && `${report.way} ${report.finished}`;
  }

  async rotate() {
    const stage = { none: "trust", trust: "issue", revert: "issue", issue: "drop" }[this.stage()];
    await rotateCa(this.options({ name: "main", stage, stateOnly: true }));
    await this.apply();
    return stage;
  }

  async abort() {
    if (this.stage() === "none") return;
    await rotateCa(this.options({ name: "main", abort: true, stateOnly: true }));
    await this.apply();
  }

  /** The Secret of a member that was removed is still in its cluster, so a list that is out of date adopts that too. */
  async lose(seesBindings, hasOldList) {
    this.w.remove(".certgen");
    if (hasOldList) this.members = new Set(MEMBERS);
    const kubeconfig = seesBindings ? this.kubeconfig : this.hostOnly;
    await adopt(this.options({ kubeconfig, set: this.vars(), trustOnly: "missing" }));
    await this.apply();
  }

  /** While it lasts, what is revoked does open something, and certgen must say so to whoever asks the cluster. */
  async group() {
    const objects = groupReaders("fleet-readers", "system:karmada:agents", "karmada-cluster");
    this.hasGroupBinding = !this.hasGroupBinding;
    await this.plane.namespaces("karmada-cluster");
    if (this.hasGroupBinding) await this.plane.apply(...objects);
    else await this.plane.kubectl(["delete", "role,rolebinding", "-n", "karmada-cluster", "fleet-readers"]);
  }

  async current() {
    const places = [
      [SCHEDULER, NS, SCHEDULER],
      ...[...this.members].map((each) => [each, `in-${each}`, "karmada-agent-config"]),
    ];
    return Promise.all(places.map(async ([name, ...place]) => ({ name, ...credential(await this.secret(...place)) })));
  }

  async faults() {
    const current = await this.current();
    for (const each of current) this.kept.set(serialOf(each), each);
    const saidBy = async (kubeconfig) =>
      (await history(this.options({ kubeconfig }))).certificates.flatMap((each) =>
        each.state === "revoked" ? each.serial : [],
      );
    const said = await saidBy(this.kubeconfig);
    for (const serial of [...said, ...(await saidBy(undefined))]) this.revoked.add(serial);
    const faults = [];
    for (const [serial, each] of this.kept) {
      const opens = await opened(this.plane, each);
      const isExcused =
        this.hasGroupBinding && !said.includes(serial) && opens.join().match(/^[^,]*karmada-cluster[^,]*$/);
      if (this.revoked.has(serial) && opens.length > 0 && !isExcused)
        faults.push(`the revoked ${each.name} ${serial} opens ${opens}`);
      if (current.includes(each) && !opens.some((path) => path.endsWith("/clusters")))
        faults.push(`the current ${each.name} is locked out`);
    }
    return faults;
  }
}

/** Stands in for the kubelet. The server keeps its own CA too, by which the test's administrator gets in. */
function refreshClientCa(life) {
  const file = life.plane.work.path("karmada-apiserver-cert/ca.crt");
  const own = readFileSync(file, "utf8");
  let isRunning = true;
  const loop = (async () => {
    for (; isRunning; await sleep(100)) {
      const secret = await life.secret(NS, "karmada-apiserver-cert");
      const bundle = own + (secret.data ? text(secret, "ca.crt") : "");
      if (bundle === readFileSync(file, "utf8")) continue;
      writeFileSync(`${file}.next`, bundle);
      renameSync(`${file}.next`, file);
    }
  })();
  return () => ((isRunning = false), loop);
}

describeLive()("whatever happens to an install", { timeout: 15_000 * STEPS }, () => {
  it.each(SEEDS)(
    "nothing that is called revoked opens anything, and all that is current works (seed %i)",
    async (seed) => {
      const plane = await ControlPlane.generated();
      const life = new Life(plane, seed % 2 ? "karmada-hardened.yaml" : "karmada.yaml");
      const stop = refreshClientCa(life);
      onTestFinished(() => stop().then(plane.stop));
      await plane.apply(crd("cluster.karmada.io", "clusters", "Cluster", "Cluster"));
      const told = [];
      for (const [action, ...args] of [["apply"], ...fc.sample(STEP, { seed, numRuns: STEPS })]) {
        told.push([action, ...args].join(" "));
        const outcome = await life[action](...args).catch?.((error) => {
          throw new Error(`${error.message} ${error.remedy ?? ""}\nafter: ${told.join("; ")}`, { cause: error });
        });
        if (typeof outcome === "string") told.push(`(${outcome})`);
        let faults;
        // The apiserver learns of a binding or a CA a moment after it is written.
        await until(
          () => `${faults.join("; ")}\nafter: ${told.join("; ")}\n`,
          async () => (faults = await life.faults()).length === 0,
          8,
        );
      }
      process.stderr.write(
        `seed ${seed}: ${life.kept.size} credentials, ${life.revoked.size} revoked: ${told.join("; ")}\n`,
      );
      expect([...life.kept.keys()].filter((serial) => life.revoked.has(serial))).not.toEqual([]);
    },
  );
});
