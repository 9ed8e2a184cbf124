// What was made and scripted with each release, against today's certgen. The releases are built from Git history.
import { spawnSync } from "node:child_process";
import { cpSync, symlinkSync } from "node:fs";
import * as age from "age-encryption";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { ControlPlane } from "./support/control-plane.js";
import { LAYOUTS, list } from "./support/layouts.js";
import { INSTALLERS, isRolled, SECRETS } from "./support/migration-host.js";
import { runRollouts } from "./support/rollouts.js";
import { describeLive } from "./support/tools.js";
import { BIN, HOST, KARMADA, ROOT, Workspace } from "./support/workspace.js";

const RELEASES = [
  [1, "91d6a1438a94d323f4affcf71f104c7bc54ac8f7"],
  [2, "df5aa76f28d7f7aa08670661a2777dfcec3cc339"],
];
const inHistory = RELEASES.every(([, commit]) => spawnSync("git", ["-C", ROOT, "cat-file", "-e", commit]).status === 0);
if (!inHistory) process.stderr.write("\n*** SKIPPED: the comparison with the releases, which needs Git history. ***\n");

/** The JSON without what differs from run to run: prose, dates and fingerprints. */
function outline(value) {
  if (Array.isArray(value)) return value.map(outline);
  if (typeof value !== "object" || value === null) return value;
  const loose = [
    "message",
    "old",
    "new",
    "notAfter",
    "notBefore",
    "at",
    "fingerprint",
    "signer",
    "issuer",
    "remedy",
    "next",
  ];
  const counted = ["trusted", "trusts"];
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [
      key,
      loose.includes(key) ? typeof item : counted.includes(key) ? item.length : outline(item),
    ]),
  );
}

const describeReleases = (inHistory ? describeLive("git", "tar") : describe.skip).each(RELEASES);

describeReleases("the release of format %i", { timeout: 400_000 }, (format, commit) => {
  const release = new Workspace();
  let plane;
  beforeAll(async () => {
    await release.must("sh", ["-c", `git -C "$0" archive ${commit} | tar -x`, ROOT], {
      env: { HOME: process.env.HOME },
    });
    // The one output that has been corrected since: an agent may now update its own Cluster.
    const access = "templates/karmada/agent-access.hbs";
    release.write(access, release.read(access).replace("[get, delete]", "[get, update, delete]"));
    symlinkSync(`${ROOT}/node_modules`, release.path("node_modules"));
    await release.must(process.execPath, [
      "-e",
      'import("./scripts/build.js").then(({ buildProgram }) => buildProgram())',
    ]);
    plane = await ControlPlane.generated();
  });
  afterAll(() => plane?.stop());
  const old = (w, args) => w.must(process.execPath, [release.path("bin/certgen.cjs"), ...args]);

  const cases = ["plain", "age", "secret"].flatMap((form) =>
    [[], ["trust"], ["trust", "issue"]].map((stages) => [form, stages]),
  );
  it.each(cases)(
    "left %s state after the stages %j, which gives the same Secrets, stays as it is, and goes on",
    async (form, stages) => {
      const w = new Workspace();
      const identity = await age.generateIdentity();
      const namespace = `old-${stages.length}`;
      const args = [
        ...[...KARMADA, "--cert-dir", "certs", "--record", "record.json", "--set", "members=a"],
        ...(form === "age"
          ? ["--age-key-file", w.write("key", identity), "--age-recipient", await age.identityToRecipient(identity)]
          : []),
        ...(form === "secret" ? ["--state", `secret://${namespace}/state`, "--kubeconfig", plane.kubeconfig] : []),
      ];
      const stage = (name) => ["rotate-ca", "all", ...args, "--stage", name, "--against", "out"];
      await old(w, args);
      for (const name of stages) await old(w, stage(name));
      const stored = async () => [
        w.snapshot(),
        form === "secret" && (await plane.get("secrets", "-n", namespace)).items,
      ];
      const before = await stored();
      await w.ok(args);
      for (const known of [[], ["--record", "record.json"]])
        await w.ok([
          "diff",
          ...KARMADA,
          ...args.slice(6).filter((word) => !/^(--age-recipient|age1.*)$/.test(word)),
          ...known,
          "--against",
          "out",
        ]);
      expect(await stored()).toEqual(before);

      const output = () => w.files("out").map((name) => [name, w.read(name)]);
      const rendered = output();
      w.remove("out");
      await w.ok(args);
      expect(output()).toEqual(rendered);
      const oldCa = w.secret("etcd-cert").data["ca.crt"];
      for (const name of ["trust", "issue", "drop"].slice(stages.length)) await w.ok(stage(name));
      expect(w.secret("etcd-cert").data["ca.crt"] === oldCa).toBe(false);
      expect(w.objects(HOST).length).toBe(27);
      if (format === 1) await expect(old(w, args)).rejects.toThrow("Upgrade certgen");
    },
  );

  it("has no command, flag or export that today's lacks", async () => {
    // The completion script lists every command and flag, also those that help leaves out.
    const flagsOf = async (program) => {
      const script = await release.must(process.execPath, [program, "completion", "fish"]);
      return [...script.matchAll(/-n '(__fish_seen.*?)' (-l \S+(?: -s \w)?)/g)].map(
        ([, when, flag]) => `${when} ${flag}`,
      );
    };
    const exportsOf = async (root) => {
      const listing = `import("${root}/dist/index.js").then((library) => console.log(Object.keys(library).join()))`;
      return (await release.must(process.execPath, ["-e", listing])).trim().split(",");
    };
    const then = { flags: await flagsOf(release.path("bin/certgen.cjs")), exports: await exportsOf(release.dir) };
    expect(then.flags.length).toBeGreaterThan(100);
    expect({ flags: await flagsOf(BIN), exports: await exportsOf(ROOT) }).toEqual({
      flags: expect.arrayContaining(then.flags),
      exports: expect.arrayContaining(then.exports),
    });
  });

  it("reads a profile that extends karmada.yaml as today's does", async () => {
    const variants = format > 1 && { installer: { helm: { secretPrefix: "own-" }, mine: { etcdService: "db" } } };
    const migration = { installers: { mine: { ways: ["patch"] } } };
    const w = new Workspace();
    w.write("p.yaml", { extends: "karmada.yaml", vars: { validity: "90d" }, ...(variants && { variants, migration }) });
    for (const installer of variants ? ["script", "helm", "operator", "init", "mine"] : [undefined]) {
      const name = installer ?? "plain";
      const args = ["--profile", "p.yaml", "--state", `${name}/state`, "--out-dir", `${name}/out`];
      await old(w, [...args, ...(installer ? ["--set", `installer=${installer}`, "--set", "instance=demo"] : [])]);
      expect((await w.ok(args)).stdout, name).toMatch("Nothing to do");
    }
  });

  it.runIf(format > 1)("left a revocation half done, which today's finishes", async () => {
    const w = new Workspace();
    const live = ["--kubeconfig", plane.kubeconfig];
    const vars = ["--set", "namespace=revoking", "--set", "members=far:offline"];
    await old(w, ["apply", ...KARMADA, ...live, ...vars]);
    await expect(old(w, ["revoke", "far", ...live])).rejects.toThrow("--confirm-member far");
    const { successor } = w.state().revocations["agent/far"];
    const { finished } = await w.json(["revoke", "far", ...live, "--confirm-member", "far"]);
    const { subjects } = await plane.get("clusterrolebinding", "system:karmada:far:agent");
    expect({ finished, granted: subjects.map(({ name }) => name) }).toEqual({ finished: true, granted: [successor] });
  });

  it.runIf(format > 1)("left a migration in the middle of a move, which today's finishes and undoes", async () => {
    const [w, namespace] = [new Workspace(), "migrating"];
    const workloads = INSTALLERS.init.workloads.filter(isRolled);
    await plane.namespaces(namespace);
    await plane.apply(
      ...[...SECRETS.init(), ...workloads].map((each) => ({ ...each, metadata: { ...each.metadata, namespace } })),
    );
    const args = [
      "migrate",
      ...KARMADA,
      "--kubeconfig",
      plane.kubeconfig,
      "--context",
      "karmada-apiserver=karmada-apiserver",
    ];
    const first = w.start(process.execPath, [
      release.path("bin/certgen.cjs"),
      ...args,
      "--set",
      `namespace=${namespace}`,
    ]);
    const rollouts = runRollouts(plane, namespace, () => rollouts.order.length === 3 && first.child.kill("SIGKILL"));
    onTestFinished(rollouts.stop);
    expect((await first.done).signal, "how the release's run ended").toBe("SIGKILL");
    const { cas } = w.state();

    expect((await w.json(args)).finished, "finished").toBe(true);
    expect(rollouts.order.toSorted(), "each workload moved once").toEqual(
      workloads.map(({ metadata }) => metadata.name).sort(),
    );
    expect(w.state().cas, "the CAs").toEqual(cas);

    expect((await w.json([...args, "--undo"])).finished, "undone, with no originals").toBe(true);
    const { items } = await plane.get("secrets,deployments,statefulsets", "-n", namespace);
    expect(JSON.stringify(items), "what is left of ours").not.toMatch("certgen");
  });

  it("and today's give one script the same JSON and exit codes", async () => {
    const start = new Workspace({ "dump.yaml": list(LAYOUTS.helm()) });
    await old(start, [...KARMADA, "--set", "members=a,b", "--record", "record.json"]);
    const later = new Date(Date.now() + 300 * 86_400_000).toISOString().slice(0, 10);
    const script = (namespace) => [
      "--record record.json",
      "--renew etcd --add members=c --remove members=b --dry-run",
      "--renew etcd --add members=c --remove members=b --cert-dir certs --record record.json",
      "--renew nothing",
      "diff --against out",
      `diff --against out --at ${later}`,
      "diff --against out --state none --record record.json --set internalEtcd=false",
      "diff --against dump.yaml --state none",
      "audit --against dump.yaml --state none --fail-on critical",
      "rotate-ca main",
      "rotate-ca main --stage issue --against out",
      ...["--stage trust --dry-run", "--stage trust", "--stage issue", "--abort", "--stage issue", "--stage drop"].map(
        (more) => `rotate-ca main ${more} --against out`,
      ),
      "state move --to moved",
      "--state-only",
      "adopt --against dump.yaml --state helm --trust-only missing",
      "--state helm --out-dir helm-out",
      ...["apply --dry-run", "apply", "diff", "apply --renew etcd", "apply --set internalEtcd=false --prune"].map(
        (words) =>
          `${words} --state live --set namespace=${namespace} --kubeconfig ${plane.kubeconfig}${words.startsWith("apply") ? " --out-dir live-out" : ""}`,
      ),
    ];
    const [then, now] = await Promise.all(
      Object.entries({ then: release.path("bin/certgen.cjs"), now: BIN }).map(async ([namespace, program]) => {
        const w = new Workspace();
        cpSync(start.dir, w.dir, { recursive: true });
        const results = [];
        for (const line of script(namespace)) {
          const { code, stdout } = await w.exec(process.execPath, [
            program,
            ...line.split(" "),
            ...KARMADA,
            "-o",
            "json",
          ]);
          results.push({
            code,
            json: stdout && outline(JSON.parse(stdout.replaceAll(`"namespace": "${namespace}"`, '"namespace": ""'))),
          });
        }
        return results;
      }),
    );
    // A later release may add fields.
    for (const [index, line] of script("").entries()) expect(now[index], line).toMatchObject(then[index]);
    expect(new Set(then.map(({ code }) => code))).toEqual(new Set([0, 1, 2]));
  });
});
