import { cpSync, existsSync } from "node:fs";
import { beforeAll, describe, expect, it } from "vitest";
import { freePort } from "./support/control-plane.js";
import { follow } from "./support/manual.js";
import { HOST, KARMADA, ROOT, Workspace } from "./support/workspace.js";

const OLDEST = process.env.CERTGEN_TEST_OLDEST_NODE;

describe("the installed package", { timeout: 400_000 }, () => {
  const source = new Workspace();
  // npm's own settings and cache lie in the real home, and npm run's variables would steer the inner npm.
  const env = {
    HOME: process.env.HOME,
    NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS,
    ...Object.fromEntries(
      Object.keys(process.env)
        .filter((name) => /^npm_(config_(local_|global_)?prefix|package|lifecycle)/.test(name))
        .map((name) => [name, undefined]),
    ),
  };
  const npm = (w, ...args) => w.must("npm", [...args, "--prefer-offline"], { env });
  beforeAll(async () => {
    const files = (await source.must("git", ["-C", ROOT, "ls-files", "-co", "--exclude-standard"], { env }))
      .trim()
      .split("\n");
    for (const file of files.filter((name) => existsSync(`${ROOT}/${name}`)))
      cpSync(`${ROOT}/${file}`, source.path(file));
    await source.must("sh", [
      "-c",
      "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test",
    ]);
  });

  async function expectWorking(program) {
    const empty = new Workspace();
    await empty.must(program, KARMADA);
    expect(empty.objects(HOST)).toHaveLength(27);
  }

  it("runs from a clone, as the README says", async () => {
    Object.assign(source.env, env, { PATH: process.env.PATH, npm_config_prefer_offline: "true" });
    await follow("README.md", source);
    expect(source.objects(HOST)).toHaveLength(27);
    for (const made of [".certgen", "out/karmada-host"]) source.remove(made);
  });

  it("runs from npm pack, as a command and as a typed library", async () => {
    const w = new Workspace({
      "package.json": '{"type": "module"}',
      "use.ts":
        'import { generate, type Report } from "@certgen/certgen";\nconst report: Report = await generate({ profile: "webhook.yaml" });\nconsole.log(report.summary.create);\n',
    });
    await npm(source, "pack", "--pack-destination", w.dir);
    await npm(w, "install", `./${w.files().find((name) => name.endsWith(".tgz"))}`);
    await expectWorking(w.path("node_modules/.bin/certgen"));
    await w.must(`${ROOT}/node_modules/.bin/tsc`, [
      "--strict",
      "--module",
      "nodenext",
      "--target",
      "es2022",
      "--typeRoots",
      `${ROOT}/node_modules/@types`,
      "--types",
      "node",
      "use.ts",
    ]);
    const installed = w.files("node_modules").filter((name) => name.endsWith("package.json"));
    // Its decorators register types in one table, which a second copy would not see.
    expect(installed.filter((name) => name.endsWith("@peculiar/asn1-schema/package.json"))).toHaveLength(1);
    const dist = "node_modules/@certgen/certgen/dist";
    const built = w.files(dist).filter((name) => !name.startsWith(`${dist}/types`));
    expect(built).toContain(`${dist}/cli.cjs.map`);
    expect(built.filter((name) => w.read(name).includes(source.dir))).toEqual([]);

    // A port that nothing listens on is enough to load the Kubernetes client.
    const cluster = { server: `https://127.0.0.1:${await freePort()}` };
    w.write("closed", {
      clusters: [{ name: "c", cluster }],
      users: [{ name: "u", user: { token: "t" } }],
      contexts: [{ name: "karmada-host", context: { cluster: "c", user: "u" } }],
    });
    for (const node of [process.execPath, ...(OLDEST ? [OLDEST] : [])]) {
      const run = (...args) => w.exec(node, ["--throw-deprecation", ...args], { env: { NODE_OPTIONS: undefined } });
      for (const folder of [".certgen", "out"]) w.remove(folder);
      expect(await run("use.js")).toMatchObject({ code: 0, stdout: "1\n", stderr: "" });
      const command = "node_modules/@certgen/certgen/bin/certgen.cjs";
      expect(await run(command, ...KARMADA)).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/node:/) });
      expect(await run(command, "diff", ...KARMADA, "--kubeconfig", "closed")).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(/^error: .*Cannot reach.*\n$/),
      });
    }
  });

  it.runIf(process.env.CI || OLDEST)("is tried on the oldest Node that engines names", async () => {
    const { engines } = JSON.parse(source.read("package.json"));
    expect(await source.must(OLDEST, ["--version"])).toMatch(`v${engines.node.slice(">=".length)}.`);
  });

  it("runs from a git URL", async () => {
    const w = new Workspace({ "package.json": "{}" });
    await npm(w, "install", `git+file://${source.dir}`);
    await expectWorking(w.path("node_modules/.bin/certgen"));
  });

  it("runs from a git URL, installed globally", async () => {
    const w = new Workspace();
    await npm(w, "install", "-g", "--prefix", w.dir, `git+file://${source.dir}`);
    await expectWorking(w.path("bin/certgen"));
  });
});
