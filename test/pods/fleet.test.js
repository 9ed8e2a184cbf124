// A real Karmada with a push member and two real agents, and only the host's kubeconfig. It is optional, and slow: see
// docs/development.md.
import { X509Certificate } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { until } from "../support/control-plane.js";
import { which } from "../support/tools.js";
import { BIN, KARMADA, kubeconfigCredential, text } from "../support/workspace.js";
import { API, Fleet } from "./rig/fleet.js";
import { INSTALLER_PROGRAMS } from "./rig/installers.js";
import { NS } from "./rig/manifests.js";
import { NODE } from "./rig/node.js";
import { describePods } from "./rig/rig.js";

const AGENTS = ["reg1", "chart1"];
/** With it, the members' kubelets have their default timings. */
const LONG = process.env.CERTGEN_TEST_LONG;
const HOURS = 7_200_000;
const ready = INSTALLER_PROGRAMS.length > 0 && which("helm") && which("karmada-agent");

for (const isFar of [false, true])
  (ready ? describePods() : describe.skip)(
    isFar ? "members out of reach" : "members in reach",
    { timeout: HOURS },
    () => {
      const fleet = new Fleet();
      // A proxy that is not there keeps certgen from every address but the host's.
      const env = isFar ? { HTTPS_PROXY: "http://127.0.0.1:1", NO_PROXY: NODE } : {};
      const way = isFar ? "work" : "token";
      let w, rig, host, foreseen, migration;
      const rotate = () => ["rotate-ca", "main", "--auto", ...host];
      const serials = () =>
        Promise.all(
          AGENTS.map(async (name) => new X509Certificate((await fleet.credentialOf(name)).cert).serialNumber),
        );
      async function timed(args, code = 0) {
        const start = Date.now();
        const result = await w.run([...args, "-o", "json"], { env });
        process.stderr.write(
          `${args.slice(0, 2).join(" ")}: ${Math.round((Date.now() - start) / 1000)} s\n${result.stderr.match(/^The new key was.*\n/gm)?.join("") ?? ""}`,
        );
        expect(result.code, result.stderr + result.stdout.slice(-2000) + (result.code === code ? "" : rig.logs())).toBe(
          code,
        );
        return { ...JSON.parse(result.stdout), stderr: result.stderr };
      }

      beforeAll(async () => {
        await fleet.start(!LONG);
        ({ w, rig } = fleet.install);
        host = [...KARMADA, "--kubeconfig", rig.kubeconfig];
        const hints = isFar ? ["--set", `agentServer=${API}`, "--set", `agentRefresh=${LONG ? 90 : 10}s`] : [];
        const migrate = ["migrate", ...fleet.install.hostOnly, "--rotate", ...hints];
        foreseen = await timed([...migrate, "--dry-run"]);
        migration = await timed(migrate);
      }, HOURS);
      afterAll(() => fleet.install?.rig.stop());

      it("are in the plan of migrate --rotate, which comes once and before the first step", () => {
        const ofAgents = ({ restarts }) =>
          restarts.flatMap(({ cluster, stage }) => (AGENTS.includes(cluster) ? `${cluster} ${stage}` : [])).sort();
        expect(ofAgents(foreseen)).toEqual(ofAgents(migration));
        expect(foreseen.agents).toEqual(migration.agents);
        const [plan, steps] = migration.stderr.split(/^Step 1 of .*\.$/m);
        expect(plan).toMatch(/chart1: .*karmada-agent, at trust, issue, drop[^]*This rotation locks out/);
        expect(steps).not.toMatch(/Workloads to restart|This rotation locks out/);
      });

      it("stay Ready through migrate --rotate, which ends the shared key", async () => {
        expect(migration.agents).toEqual(AGENTS.toSorted().map((member) => ({ member, way, isNew: true })));
        await fleet.expectUndisturbed();
        expect(await fleet.install.admits("api", fleet.old)).toBe(false);
        const { fleet: members } = await timed(["status", ...host]);
        expect(members.map(({ name, mode, ready: isReady }) => [name, mode, isReady])).toEqual([
          ["chart1", "attached", true],
          ["push1", "push", true],
          ["reg1", "attached", true],
        ]);
      });

      it.skipIf(isFar)(
        "give their logs and a shell to the daily administrator, until that key is revoked",
        async () => {
          const fetched = async (file) => {
            const config = text(await rig.get("secret", "-n", NS, "karmada-kubeconfig"), "kubeconfig");
            return w.write(file, config.replace(/server: .*/, `server: ${API}`));
          };
          const pod = await fleet.on.chart1(["-n", NS, "get", "pods", "-o", "jsonpath={.items[0].metadata.name}"]);
          const on = (file) => ["--kubeconfig", file, "--cluster", "chart1", "-n", NS];
          const exec = (file) => [
            "exec",
            ...on(file),
            "--operation-scope=members",
            pod,
            "--",
            "sh",
            "-c",
            "echo inside",
          ];
          async function expectAccess(file) {
            await rig.wait("the logs", async () =>
              (await w.must("karmadactl", ["logs", ...on(file), pod])).includes("karmada-agent"),
            );
            expect(await w.must("karmadactl", exec(file))).toBe("inside\n");
          }
          const first = await fetched("first.kubeconfig");
          expect(new X509Certificate(kubeconfigCredential(w.read(first)).cert).subject).toBe(
            "CN=system:karmada:daily-admin",
          );
          await expectAccess(first);
          await timed(["audit", ...host, "--fail-on", "high"]);
          await timed(["diff", ...host]);
          const { leftovers } = await timed(["revoke", "daily-admin", ...host]);
          process.stderr.write(`${leftovers.found.map(({ kind, name }) => `${kind} ${name}`).join("\n")}\n`);
          expect((await w.exec("karmadactl", exec(first))).stderr).toMatch(/forbidden/i);
          await expectAccess(await fetched("second.kubeconfig"));
        },
      );

      it("stay Ready through rotate-ca", async () => {
        const before = await fleet.credentialOf("reg1");
        await timed(rotate());
        await fleet.expectUndisturbed();
        expect(await fleet.install.admits("api", before)).toBe(false);
      });

      it("stay Ready through the revocation of one", async () => {
        const { trials, next } = await timed(["revoke", "chart1", ...host], Number(isFar));
        expect(trials).toMatchObject([{ refused: true }]);
        expect(next.join()).toMatch(isFar ? /went in a Work, which the old key could read for \d+ s/ : /^$/);
        await fleet.expectUndisturbed();
      });

      it.skipIf(isFar)("are found again after a revocation and the loss of state", async () => {
        await timed(["revoke", "reg1", ...host]);
        const elsewhere = [...host, "--state", "adopted"];
        await timed(["adopt", ...elsewhere, "--trust-only", "missing"]);
        const { objects } = JSON.parse((await w.run(["apply", "--dry-run", ...elsewhere, "-o", "json"])).stdout);
        expect(objects.filter(({ name }) => name.includes("reg1:agent")).map(({ action }) => action)).toEqual(
          Array(6).fill("keep"),
        );
      });

      it("stay Ready while the watcher renews every agent", async () => {
        const [before, recorded] = [await serials(), w.state().agents];
        const watcher = w.start(process.execPath, [BIN, "apply", ...host, "--watch", "--restart", "--renew", "agent"], {
          env,
        });
        const isRenewed = () => AGENTS.every((name) => w.state().agents[name].running !== recorded[name].running);
        await until(() => watcher.output.stderr, isRenewed, 900).finally(() => (watcher.child.kill(), watcher.done));
        expect((await serials()).filter((serial) => before.includes(serial))).toEqual([]);
        await fleet.expectUndisturbed();
      });

      it("stay Ready through a rotation that is killed ten times", async () => {
        const before = await fleet.credentialOf("reg1");
        // At each kind of line and a little after it, so that the kills fall in deliveries, rollouts and handovers.
        const moments = [/Stage trust/, ...Array(9).fill(/Moving \d+ agent/)];
        const delays = isFar ? [0, 2.3, 2.8, 8, 17, 25, 33, 2.5, 20, 30] : [0, 0.1, 0.8, 1.5, 2.5, 0.3, 1.2, 2, 3, 0.5];
        for (const [index, moment] of moments.entries()) {
          const run = w.start(process.execPath, [BIN, ...rotate()], { env });
          await until(
            () => run.output.stderr,
            () => moment.test(run.output.stderr) || run.child.exitCode !== null,
            900,
          );
          await sleep(delays[index] * 1000);
          run.child.kill("SIGKILL");
          expect((await run.done).signal, run.output.stderr).toBe("SIGKILL");
          await serials();
        }
        await timed(rotate());
        await fleet.expectUndisturbed();
        expect(await fleet.install.admits("api", before)).toBe(false);
        expect(await fleet.install.karmada(["get", "works", "-A", "-l", "certgen/delivery", "-o", "name"])).toBe("");
      });

      it("are not cut off in silence by an upgrade of the agent's chart", async () => {
        const upgrade = await fleet.upgradeAgent(fleet.old, w.exec);
        if (isFar) {
          expect(upgrade.stderr).toMatch("certgen keeps the agent's kubeconfig");
          await fleet.on.chart1([
            "delete",
            "validatingadmissionpolicybinding",
            `certgen-${NS}-karmada-agent-kubeconfig`,
          ]);
          await fleet.upgradeAgent(await fleet.credentialOf("chart1"));
        } else {
          expect((await timed(["diff", ...host], 1)).secrets).toContainEqual(
            expect.objectContaining({ cluster: "chart1", action: "reissue" }),
          );
          await timed(["apply", "--restart", ...host]);
        }
        await fleet.on.chart1(["-n", NS, "rollout", "restart", "deployment/karmada-agent"]);
        await fleet.on.chart1(["-n", NS, "rollout", "status", "deployment/karmada-agent"]);
        await fleet.settle();
      });

      it("go on without one that is down, which is readmitted afterwards", async () => {
        const scale = (replicas) =>
          fleet.on.reg1(["-n", NS, "scale", "deployment/karmada-agent", `--replicas=${replicas}`]);
        await scale(0);
        await sleep(40_000);
        await w.refuses(rotate(), /reg1: Its agent is down[^]*--leave-behind reg1/, { env });
        await timed([...rotate(), "--leave-behind", "reg1"]);
        await fleet.expectPropagation(["push1", "chart1"]);
        await scale(1);
        if (isFar) {
          const secret = await w.must("certgen", ["readmit", "reg1", "--print", ...host], { env });
          await fleet.on.reg1(["apply", "--server-side", "--force-conflicts", "-f", "-"], secret);
          await fleet.on.reg1(["-n", NS, "rollout", "restart", "deployment/karmada-agent"]);
          await fleet.expectPropagation();
        }
        expect(await timed(["readmit", "reg1", ...host])).toEqual({ member: "reg1", way });
        await fleet.settle();
      });

      it.skipIf(isFar)("get new tokens, and one that is removed can be ended as certgen says", async () => {
        const { tokens } = await timed(["token", "push", "--ttl", "24h", "--pull", ...host]);
        expect(tokens.map(({ action }) => action)).toEqual(Array(6).fill("replace"));
        await timed(["apply", "--restart", "--renew", "agent", ...host]);
        await fleet.expectUndisturbed();
        expect((await timed(["token", "push", ...host])).tokens.map(({ action }) => action)).toEqual(
          Array(6).fill("keep"),
        );

        expect((await w.ok(["apply", "--remove", "members=reg1", "--prune", ...host])).stderr).toMatch(
          "kubectl delete cluster reg1",
        );
        await fleet.on.reg1(["-n", NS, "delete", "deployment/karmada-agent", "secret/karmada-kubeconfig"]);
        await fleet.on.reg1(["delete", "namespace", "karmada-cluster"]);
        await fleet.install.karmada(["delete", "cluster", "reg1", "--timeout=150s"]);
        await until(
          "its tokens to go",
          async () => !(await fleet.install.karmada(["-n", "karmada-cluster", "get", "secrets"])).includes("reg1"),
        );
        await fleet.on.reg1(["-n", "shop", "get", "configmap", "probe"]);
      });
    },
  );
