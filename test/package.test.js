import { cpSync, existsSync } from "node:fs";
import { beforeAll, describe, expect, it } from "vitest";
import { HOST, KARMADA, ROOT, Workspace } from "./support/workspace.js";

describe("the installed package", { timeout: 400_000 }, () => {
  const source = new Workspace();
  // npm's own settings and cache lie in the real home, and npm run's variables would steer the inner npm.
  const env = {
    HOME: process.env.HOME,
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
    expect(await w.must(process.execPath, ["use.js"])).toBe("1\n");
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
