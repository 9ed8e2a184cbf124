// What was made and scripted with the last release, against today's certgen. The release is built from Git history.
import { spawnSync } from "node:child_process";
import { cpSync, symlinkSync } from "node:fs";
import * as age from "age-encryption";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { ControlPlane } from "./support/control-plane.js";
import { LAYOUTS, list } from "./support/layouts.js";
import { describeLive } from "./support/tools.js";
import { BIN, HOST, KARMADA, ROOT, Workspace } from "./support/workspace.js";

const FORMAT_1 = "91d6a1438a94d323f4affcf71f104c7bc54ac8f7";
const inHistory = spawnSync("git", ["-C", ROOT, "cat-file", "-e", FORMAT_1]).status === 0;
if (!inHistory)
  process.stderr.write("\n*** SKIPPED: the comparison with the last release, which needs Git history. ***\n");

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

(inHistory ? describeLive("git", "tar") : describe.skip)("the release of format 1", { timeout: 400_000 }, () => {
  const release = new Workspace();
  let plane;
  beforeAll(async () => {
    await release.must("sh", ["-c", `git -C "$0" archive ${FORMAT_1} | tar -x`, ROOT], {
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
      expect([w.secret("etcd-cert").data["ca.crt"] === oldCa, w.objects(HOST).length]).toEqual([false, 27]);
      await expect(old(w, args)).rejects.toThrow("Upgrade certgen");
    },
  );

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
