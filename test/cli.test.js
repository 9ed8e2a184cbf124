import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { KARMADA, ROOT, Workspace } from "./support/workspace.js";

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
    const manual = readdirSync(`${ROOT}/docs`, { recursive: true })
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

  it("groups its flags, and lists the bundled profiles", async () => {
    expect((await new Workspace().ok(["generate", "--help"])).stdout).toMatch(
      /Options:\n {2}-o[^]*Profile and vars:\n {2}--profile[^]*Clusters:[^]*Bundled profiles:\n[^]* {2}karmada-hardened.yaml +karmada.yaml with no/,
    );
  });

  it("suggests a command that was misspelt", () => new Workspace().refuses(["aply"], 'Did you mean "apply"'));

  it.each([
    ["certgen ro", "rotate-ca"],
    ["certgen --cert-d", "--cert-dir"],
    ["certgen token cr", "create"],
    ["certgen token create --tt", "--ttl"],
    ["certgen audit -o s", "sarif"],
    ["certgen --profile = web", "webhook.yaml"],
    ["certgen rotate-ca --profile karmada.yaml e", "etcd estimator"],
    ["certgen --profile karmada-h", "karmada-hardened.yaml"],
    ["certgen --profile = karmada.yaml --renew karmada-scheduler-c", "karmada-scheduler-config"],
    ["certgen rotate-ca --profile karmada.yaml serv", "service-account"],
  ])("completes %s in bash", async (typed, word) => {
    const script = `eval "$(certgen completion bash)"; COMP_WORDS=(${typed}); COMP_CWORD=${typed.split(" ").length - 1}; _certgen; echo "\${COMPREPLY[*]}"`;
    expect(await new Workspace().must("bash", ["-c", script])).toBe(`${word}\n`);
  });
});

it("loads the template engine and the Kubernetes client only for a run that needs them", async () => {
  const w = new Workspace();
  const loadedBy = async (args) => {
    w.remove("coverage");
    await w.run(args, { env: { NODE_V8_COVERAGE: w.path("coverage") } });
    // In the bundle, each module is a function that is named after its path.
    const { functions } = JSON.parse(w.read(w.files("coverage")[0])).result.find(({ url }) => url.endsWith("/cli.cjs"));
    const ran = functions.filter(({ ranges }) => ranges[0].count > 0).map(({ functionName }) => functionName);
    return ["handlebars", "@kubernetes/client-node"].filter((name) => ran.join().includes(`node_modules/${name}/`));
  };
  expect(await loadedBy(KARMADA), "a first run").toEqual(["handlebars"]);
  expect(await loadedBy(KARMADA), "a rerun").toEqual([]);
  w.write("empty", { kind: "Config" });
  expect(await loadedBy(["diff", "--kubeconfig", "empty"]), "a live run").toEqual(["@kubernetes/client-node"]);
});
