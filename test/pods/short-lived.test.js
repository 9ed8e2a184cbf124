// A control plane on leaves of the shortest life. It takes about 70 minutes, so it runs only when asked for.
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, beforeEach, describe, expect, it } from "vitest";
import { BIN } from "../support/workspace.js";
import { Install } from "./rig/install.js";
import { NS } from "./rig/manifests.js";
import { describePods } from "./rig/rig.js";

const MINUTE = 60_000;
const SHORT = ["--set", "reload=true", "--set", "validity=20m", "--set", "estimatorValidity=1y"];

(process.env.CERTGEN_TEST_LONG ? describePods() : describe.skip)(
  "with leaves of 20 minutes",
  { timeout: 60 * MINUTE },
  () => {
    let install;
    beforeEach(async () => {
      install = await Install.bare({ profile: ["--profile", "karmada-hardened.yaml", ...SHORT] });
      await install.create();
    }, 10 * MINUTE);
    afterEach(() => install?.rig.stop());
    const pods = async () =>
      (await install.rig.get("pods", "-n", NS)).items.map(
        ({ metadata, status }) => `${metadata.name} ${status.containerStatuses[0].restartCount}`,
      );
    const lease = async () =>
      Date.parse(
        await install.karmada([
          "get",
          "lease",
          "-n",
          "kube-system",
          "kube-controller-manager",
          "-o",
          "jsonpath={.spec.renewTime}",
        ]),
      );
    const expired = async () =>
      (
        await install.w.json(["history", "kube-controller-manager-config", ...install.hostOnly.slice(0, 2)])
      ).certificates.filter(({ state }) => state === "expired").length;

    it("lives through the expiry of two generations with no restart and no failed request", async () => {
      const { w, args } = install;
      const before = await pods();
      const watcher = w.start(process.execPath, [BIN, "apply", ...args, "--watch", "--restart"]);
      const { failed } = await install.watched("two generations of 20 minutes", async () => {
        while ((await expired()) < 2) await sleep(20_000);
        await sleep(MINUTE);
      });
      watcher.child.kill("SIGTERM");
      process.stderr.write(`pods: ${before.join(", ")}\n`);
      expect(failed, watcher.output.stderr).toEqual([]);
      expect(await pods(), watcher.output.stderr).toEqual(before);
      expect((await watcher.done).code, watcher.output.stderr).toBe(0);
      expect(Date.now() - (await lease())).toBeLessThan(10_000);
      await install.expectIntact();
    });

    it("comes back with one command once everything has expired", async () => {
      while ((await expired()) < 1) await sleep(20_000);
      await sleep(MINUTE);
      await expect(lease()).rejects.toThrow();
      const start = Date.now();
      await install.w.ok(["apply", ...install.hostOnly, "--cluster", "karmada-host", "--restart"]);
      await install.rig.wait("the controller manager", async () => Date.now() - (await lease()) < 10_000, 420);
      await install.settled();
      await install.expectIntact();
      process.stderr.write(`back after ${Math.round((Date.now() - start) / 1000)} s\n`);
    });
  },
);
