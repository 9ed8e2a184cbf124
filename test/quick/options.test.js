import { execFileSync } from "node:child_process";
import * as age from "age-encryption";
import { describe, expect, it, vi } from "vitest";
import { diff, generate, rotateCa } from "../../src/index.ts";
import { profile, WEB, Workspace } from "../support/workspace.js";

const shop = () => new Workspace({ "p.yaml": profile({ vars: { names: [], on: "true" }, components: { web: WEB } }) });

describe("the library's options", () => {
  it.each(["ageRecipient", "ageRecipients"])("encrypt state under the spelling %s", async (spelling) => {
    const recipient = await age.identityToRecipient(await age.generateIdentity());
    for (const value of [recipient, [recipient]]) {
      const w = shop();
      await generate(w.options({ [spelling]: value }));
      expect(w.files(".certgen")).toEqual([
        ".certgen/shop/.gitignore",
        ".certgen/shop/paths.json",
        ".certgen/shop/state.age",
      ]);
    }
  });

  it("take what the flags take", async () => {
    const w = shop();
    await generate(w.options({ set: { on: false }, add: ["names=a,b", "names=c"], timeout: "5s", cluster: "default" }));
    expect(w.state("shop").vars).toEqual({ names: ["a", "b", "c"], on: "false" });
    const report = await diff(
      w.options({ outDir: undefined, against: w.path("out"), at: `${new Date().getFullYear() + 2}-01-01` }),
    );
    expect(report.summary.reissue).toBe(1);
  });

  it("warn of one that is unknown, also when nobody listens", async () => {
    const [onNotice, emitted] = [vi.fn(), vi.spyOn(process, "emitWarning").mockImplementation(() => {})];
    await generate(shop().options({ stateonly: true, onNotice }));
    await generate(shop().options({ ageRecepient: "age1x" }));
    expect(onNotice).toHaveBeenCalledWith({
      level: "warning",
      message: expect.stringMatching('"stateonly".*Did you mean "stateOnly"'),
    });
    expect(emitted.mock.calls).toEqual([[expect.stringMatching('Did you mean "ageRecipient"'), "CertgenWarning"]]);
    emitted.mockRestore();
  });

  it.each([
    [{ dryRun: "false" }, "--dry-run"],
    [{ state: 7 }, "--state"],
    [{ outDir: "" }, "--out-dir"],
    [{ renew: true }, "--renew"],
    [{ timeout: -1 }, "--timeout"],
    [{ now: new Date("x") }, "--at"],
    [{ concurrency: 0 }, "--concurrency"],
    [{ set: { names: [{ title: "a" }] } }, "--set"],
    [{ cluster: "a", clusters: ["b"] }, "--cluster"],
  ])("refuse %j, and write nothing", async (wrong, where) => {
    const w = shop();
    await expect(generate(w.options(wrong))).rejects.toMatchObject({ name: "CertgenError", where });
    expect(w.files()).toEqual(["p.yaml"]);
  });
});

describe("a printed command", () => {
  const wordsOf = (line) =>
    execFileSync("sh", ["-c", `certgen() { printf '%s\\n' "$@"; }; ${line}`], { encoding: "utf8" })
      .trimEnd()
      .split("\n");

  it("is quoted, and keeps each flag that matters", async () => {
    const w = shop();
    const [state, outDir, certDir] = ["it's state", "my out;x", "$HOME"].map((name) => w.path(name));
    const options = { profile: w.path("p.yaml"), state, outDir, certDir, cluster: "default" };
    await generate(options);
    const place = ["--profile", options.profile, "--state", state, "--cluster", "default"];
    const { next } = await rotateCa({
      ...options,
      name: "main",
      stage: "trust",
      stateOnly: true,
      timeout: 90_000,
      set: { on: "x" },
    });
    expect(wordsOf(next.at(-1).replace("Then: ", ""))).toEqual([
      ...["rotate-ca", "main", "--stage", "issue", ...place, "--state-only"],
      ...["--out-dir", outDir, "--cert-dir", certDir, "--timeout", "90s", "--context", "CONTEXT"],
    ]);
    w.remove(state);
    const { remedy } = await generate({ ...options, set: { on: "a b" } }).catch((error) => error);
    expect(wordsOf(remedy.replace(/^.*run: /, ""))).toEqual([
      "adopt",
      ...place,
      "--against",
      outDir,
      "--set",
      "on=a b",
    ]);
  });
});
