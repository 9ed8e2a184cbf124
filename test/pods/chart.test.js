import { describe, expect, it, onTestFinished } from "vitest";
import { which } from "../support/tools.js";
import { chartObjects } from "./rig/chart.js";
import { Install } from "./rig/install.js";
import { installResources, KARMADA_PROGRAMS } from "./rig/karmada.js";
import { NS } from "./rig/manifests.js";
import { describePods } from "./rig/rig.js";

const ready = KARMADA_PROGRAMS.length > 0 && which("helm");
if (!ready) process.stderr.write("\n*** SKIPPED: Karmada's chart, which is optional. See docs/development.md. ***\n");

(ready ? describePods() : describe.skip)("Karmada's chart with its defaults", { timeout: 1_800_000 }, () => {
  it("announces each interruption of rotate-ca all, and restarts etcd twice", async () => {
    const install = await Install.bare();
    const { w, rig, args, karmada } = install;
    onTestFinished(() => rig.stop());
    await w.ok(["apply", ...install.hostOnly]);
    const objects = await chartObjects(w);
    const isBase = ({ kind, metadata }) => kind === "Service" || ["etcd", "karmada-apiserver"].includes(metadata.name);
    await rig.apply(...objects.filter(isBase));
    await install.settled();
    await installResources(install);
    await karmada(["create", "configmap", "karmada-version", "-n", NS, "--from-literal=karmadaVersion=test"]);
    await karmada(["create", "configmap", "kept", "--from-literal=since=before"]);
    await rig.apply(...objects.filter((object) => !isBase(object)));
    await install.settled();

    const [oldAdmin, oldClient] = [install.admin(), await install.held("karmada-apiserver-etcd-client-cert")];
    const command = ["rotate-ca", "all", ...args, "--auto"];
    const costly = ({ restarts }) => restarts.filter(({ interrupts }) => interrupts).map(({ name }) => name);
    const announced = await w.json([...command, "--dry-run"]);
    const { run, failed } = await install.watched("rotate-ca all --auto, the chart", () => w.json(command));
    const names = ({ restarts }) => restarts.map(({ name }) => name).sort();
    expect(names(run)).toEqual(names(announced));
    expect(costly(run)).toEqual(costly(announced));
    expect(names(run).filter((name) => name === "etcd")).toHaveLength(2);
    const outages = failed.filter(
      ({ at }, index) => index === 0 || Date.parse(at) - Date.parse(failed[index - 1].at) > 5000,
    );
    process.stderr.write(
      `${run.restarts.length} restarts, ${outages.length} outages; announced: ${costly(announced)}\n`,
    );
    expect(outages.length).toBeLessThanOrEqual(
      costly(announced).filter((name) => /^etcd$|^karmada-apiserver$/.test(name)).length,
    );
    expect(await install.admits("api", oldAdmin)).toBe(false);
    expect(await install.admits("etcd", oldClient)).toBe(false);
    await install.expectIntact();
  });
});
