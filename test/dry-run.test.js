// A dry run lists the steps and restarts that the real run then takes. Seeded cases, on a real apiserver.
import fc from "fast-check";
import { expect, it } from "vitest";
import { apply, migrate, revoke, rotateCa } from "../src/index.ts";
import { hurriedClock } from "./support/clock.js";
import { deployment } from "./support/layouts.js";
import { hostWith, INSTALLERS, isRolled, POLICIES } from "./support/migration-host.js";
import { makeCa } from "./support/openssl.js";
import { NEVER_READY } from "./support/rollouts.js";
import { describeLive } from "./support/tools.js";

const SEED = Number(process.env.CERTGEN_TEST_SEED ?? 1);
const cases = (shape, usual) =>
  fc
    .sample(fc.record(shape), { seed: SEED, numRuns: Number(process.env.CERTGEN_TEST_CASES ?? usual), unbiased: true })
    .map((each, index) => [index, each]);

const MOUNTABLE = [
  "etcd-cert",
  "karmada-apiserver-etcd-client-cert",
  "karmada-apiserver-front-proxy-client-cert",
  "karmada-apiserver-service-account-key-pair",
  "karmada-scheduler-config",
  "karmada-webhook-cert",
  "kube-controller-manager-ca-cert",
];
const workloads = fc.array(fc.subarray(MOUNTABLE, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 3 });
/** A change that is in a Secret, and that no restart has followed. */
const renewed = fc.constantFrom([], ["etcd-cert"], ["karmada-scheduler-config"]);
/** With no pod to ask, no reload can show. So the workloads that are to reload are compared in test/pods/. */
const outline = ({ steps, restarts }, reloads = []) => ({
  steps,
  restarts: restarts.flatMap(({ stage, name }) =>
    stage !== "move" && reloads.some((each) => each.name === name) ? [] : `${stage} ${name}`,
  ),
});

describeLive()(`a dry run (seed ${SEED})`, () => {
  const host = hostWith(POLICIES);
  const options = (more) => ({
    profile: "karmada.yaml",
    state: host.w.path(".certgen"),
    kubeconfig: [host.plane.kubeconfig],
    context: ["karmada-apiserver=karmada-apiserver"],
    set: { namespace: host.ns },
    clock: hurriedClock(),
    ...more,
  });

  async function running(mounts, profile = "karmada.yaml") {
    await apply(options({ profile }));
    await host.plane.apply(...mounts.map((secrets, index) => deployment(`w${index}`, secrets, { namespace: host.ns })));
    await apply(options({ profile, restart: true }));
  }

  /** Gives both reports, and the workloads that the apiserver saw roll. */
  async function rehearsed(command, more) {
    const before = await host.versions();
    const dry = await command(options({ ...more, dryRun: true }));
    expect(await host.versions(), "what the dry run wrote").toEqual(before);
    const earlier = host.rollouts.order.length;
    const real = await command(options(more));
    return { dry, real, rolled: host.rollouts.order.slice(earlier) };
  }

  const rotation = {
    workloads,
    renewed,
    name: fc.constantFrom("all", "main", "etcd", "service-account"),
    stages: fc.constantFrom([], ["trust"], ["trust", "issue"]),
    isApplied: fc.boolean(),
    goesBack: fc.boolean(),
  };
  it.each(cases(rotation, 6))("foresees rotation %i", async (_, given) => {
    const { name, stages } = given;
    await running(given.workloads);
    await apply(options({ renew: given.renewed }));
    for (const stage of stages) {
      if (stage === "issue") await apply(options({ restart: true }));
      await rotateCa(options({ name, stage, stateOnly: true }));
    }
    if (given.isApplied) await apply(options({ restart: true }));

    const abort = given.goesBack && stages.length > 0;
    const { dry, real, rolled } = await rehearsed(rotateCa, { name, auto: true, abort });
    expect(outline(dry), JSON.stringify(given)).toEqual(outline(real));
    expect(rolled, "the rollouts that the apiserver saw").toEqual(dry.restarts.map((each) => each.name));
    expect(new Set(real.rotations.map(({ stage }) => stage)), "the stages at the end").toEqual(new Set(["none"]));
  });

  it("names an import's missing file, as the first stage would", async () => {
    const { cert, key } = makeCa({ cn: "imported" });
    const authorities = { extra: { import: { cert: host.w.write("ca.pem", cert + key), key: "ca.pem" } } };
    const profile = host.w.write("p.yaml", { extends: "karmada.yaml", authorities });
    await apply(options({ profile }));
    host.w.remove("ca.pem");
    await expect(rotateCa(options({ profile, name: "extra", auto: true, dryRun: true }))).rejects.toMatchObject({
      code: "file",
    });
  });

  it("keeps a member's confirmation for its stage, although the run's first step adds an authority", async () => {
    const set = { namespace: host.ns, members: "far:offline" };
    await apply(options({ set }));
    await rotateCa(options({ set, name: "main", stage: "trust", stateOnly: true }));
    const profile = host.w.write("p.yaml", { extends: "karmada.yaml", authorities: { extra: {} } });
    const run = rotateCa(options({ set, profile, name: "main", auto: true, confirmMember: ["far"] }));
    await expect(run).rejects.toThrow("The stage issue has not taken effect");
  });

  it.each([
    ["finishes", { abort: true }, true],
    ["finishes, and then rotates", {}, false],
  ])("after an abort that stopped in its last restart, the next run %s", async (_, more, keepsCa) => {
    await running([["etcd-cert"], ["karmada-apiserver-etcd-client-cert"]]);
    const { cert } = host.w.ca("etcd");
    await rotateCa(options({ name: "etcd", stage: "trust", stateOnly: true }));
    await apply(options({ restart: true }));
    host.onRollout = () => NEVER_READY;
    await expect(rotateCa(options({ name: "etcd", auto: true, abort: true, timeout: "3s" }))).rejects.toThrow(
      "did not finish",
    );
    host.onRollout = () => {};
    await host.plane.kubectl(["rollout", "restart", "deployment/w0", "-n", host.ns]);

    const { dry, real, rolled } = await rehearsed(rotateCa, { name: "etcd", auto: true, ...more });
    expect(outline(dry)).toEqual(outline(real));
    expect(rolled, "the rollouts that the apiserver saw").toContain("w1");
    expect(real.rotations).toMatchObject([{ stage: "none", trusted: [expect.any(String)] }]);
    expect(host.w.ca("etcd").cert === cert, "the CA is the old one").toBe(keepsCa);
  });

  it("lists both rotations of a revocation that begins in the middle of one", async () => {
    const name = "karmada-apiserver-etcd-client-cert";
    await running([[name]]);
    for (const stage of ["trust", "issue"]) {
      await rotateCa(options({ name: "etcd", stage, stateOnly: true }));
      await apply(options({ restart: true }));
    }
    const { dry, rolled } = await rehearsed(revoke, { name, auto: true });
    expect(dry.plan.join("\n").match(/(?<=w0, at ).*/g)).toEqual(["drop", "trust, issue, drop"]);
    expect(rolled, "the rollouts that the apiserver saw").toHaveLength(4);
  });

  const migration = {
    installer: fc.constantFrom("helm", "operator", "init"),
    rotate: fc.constantFrom(true, true, false),
    isMigrated: fc.boolean(),
  };
  it.each(cases(migration, 3))("foresees migration %i", async (_, given) => {
    // With a second replica, a server whose reload cannot show is restarted, and does not stop the run.
    const installed = structuredClone(INSTALLERS[given.installer].workloads.filter(isRolled));
    for (const { kind, spec } of installed) spec.replicas = kind === "StatefulSet" ? 3 : 2;
    await host.install(given.installer, installed);
    if (given.isMigrated) await migrate(options());

    const { dry, real, rolled } = await rehearsed(migrate, { rotate: given.rotate });
    expect(outline(dry, dry.reloads), JSON.stringify(given)).toEqual(outline(real, dry.reloads));
    expect(rolled, "the rollouts that the apiserver saw").toEqual(real.restarts.map((each) => each.name));
    const created = ({ secrets }) => secrets.flatMap(({ action, name }) => (action === "create" ? name : [])).sort();
    expect(created(dry), "the new Secrets").toEqual(created(real));
    expect(created(dry).length > 0, "there are new Secrets").toBe(!given.isMigrated);
    expect(dry.rotated, "what is rotated").toEqual(real.rotated);
  });

  it.each(cases({ workloads, renewed }, 2))("foresees revocation %i", async (_, given) => {
    const [profile, name] = ["karmada-hardened.yaml", "karmada-scheduler-config"];
    // The installs share one Karmada API.
    await host.plane.kubectl([
      "delete",
      "clusterroles,clusterrolebindings,roles,rolebindings",
      "-A",
      "-l",
      "certgen/install",
    ]);
    await running([...given.workloads, [name]], profile);
    await apply(options({ profile, renew: given.renewed }));

    const { dry, real, rolled } = await rehearsed(revoke, { profile, name });
    const unmarked = ({ plan }) => plan.map((line) => line.replace(/:g(…|[0-9a-f]{6})/, ""));
    expect(unmarked(dry), JSON.stringify(given)).toEqual(unmarked(real));
    expect(rolled, "the rollouts that the apiserver saw").toEqual(dry.plan.join().match(/(?<=Deployment k\d+\/)w\d/g));
  });
});
