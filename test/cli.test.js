import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { HOST, ROOT, Workspace } from "./support/workspace.js";

const COMMANDS = [
  "generate",
  "init",
  "diff",
  "adopt",
  "kustomize",
  "audit",
  "apply",
  "rotate-ca",
  "status",
  "history",
  "revoke",
  "migrate",
  "rewire",
  "token push",
  "state move",
  "token create",
  "token list",
  "token delete",
  "join",
  "approve",
  "completion",
];

describe("the command line", () => {
  it.each(COMMANDS)("has help with examples for %s, and the manual has each of its flags", async (command) => {
    const { stdout } = await new Workspace().ok([...command.split(" "), "--help"]);
    const manual = readdirSync(`${ROOT}/docs`)
      .filter((name) => name.endsWith(".md"))
      .map((name) => readFileSync(`${ROOT}/docs/${name}`, "utf8"))
      .join();
    expect(stdout).toMatch("Examples:");
    expect(
      [...stdout.matchAll(/^ {2}(?:-\w, )?(--[\w-]+)/gm)]
        .map(([, flag]) => flag)
        .filter((flag) => flag !== "--help" && !manual.includes(flag)),
    ).toEqual([]);
  });

  it("suggests a command that was misspelt", () => new Workspace().refuses(["aply"], 'Did you mean "apply"'));

  it.each([
    ["certgen ro", "rotate-ca"],
    ["certgen --cert", "--cert-dir"],
    ["certgen token cr", "create"],
    ["certgen token create --tt", "--ttl"],
    ["certgen audit -o s", "sarif"],
  ])("completes %s in bash", async (typed, word) => {
    const script = `eval "$(certgen completion bash)"; COMP_WORDS=(${typed}); COMP_CWORD=${typed.split(" ").length - 1}; _certgen; echo "\${COMPREPLY[*]}"`;
    expect(await new Workspace().must("bash", ["-c", script])).toBe(`${word}\n`);
  });

  it("runs the README's certgen lines", async () => {
    const w = new Workspace();
    const lines = [
      ...readFileSync(`${ROOT}/README.md`, "utf8").matchAll(
        /^(?:npm ci && npx )?(certgen (?:--profile|audit --profile).*)$/gm,
      ),
    ].map(([, line]) => line);
    for (const line of lines) await w.must("sh", ["-c", line]);
    expect([lines.length > 1, w.objects(HOST).length]).toEqual([true, 27]);
  });
});
