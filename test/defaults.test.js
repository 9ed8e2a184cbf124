// What a person need not type, and what the first run tells them.
import { renameSync, symlinkSync } from "node:fs";
import { beforeEach, describe, expect, it } from "vitest";
import { decodeState, encodeState } from "../src/state/format.ts";
import { ControlPlane } from "./support/control-plane.js";
import { describeLive, describeWith } from "./support/tools.js";
import { changes, HOST, KARMADA, kubeconfigCredential, profile, WEB, Workspace } from "./support/workspace.js";

const HARDENED = ["--profile", "karmada-hardened.yaml"];
const ADMIN = "certs/admin.kubeconfig";
let w;
beforeEach(() => (w = new Workspace()));

describe("with no --profile", () => {
  it("takes the last one, from any folder and after the project has moved", async () => {
    w.write("project/profiles/karmada.yaml", { extends: "karmada-hardened.yaml", vars: { validity: "90d" } });
    await w.ok(KARMADA, { cwd: "project" });
    await w.ok(["--profile", "profiles/karmada.yaml"], { cwd: "project" });
    renameSync(w.path("project"), w.path("moved"));
    const before = w.snapshot();
    expect((await w.ok(["generate"], { cwd: "moved" })).stdout).toMatch("Nothing to do");
    expect(changes(await w.json(["diff", "--state", "moved/.certgen", "--against", "moved/out"]))).toEqual({});
    expect(w.snapshot()).toEqual(before);
  });

  it("never takes a bundled profile for a file of the same name", async () => {
    w.write("karmada.yaml", { extends: "karmada-hardened.yaml" });
    await w.ok(KARMADA);
    w.remove("karmada.yaml");
    await w.refuses(["--renew", "etcd"], "cannot tell", "a file named karmada.yaml");
    w.remove(".certgen/karmada/paths.json");
    await w.refuses(["--renew", "etcd"], "cannot tell");
  });

  it("follows a change of profile that was made elsewhere, and finds it in a clone", async () => {
    await w.ok(KARMADA);
    const mine = w.read(".certgen/karmada/paths.json");
    await w.ok(HARDENED);
    w.write(".certgen/karmada/paths.json", mine);
    expect((await w.ok(["generate"])).stdout).toMatch("Nothing to do: 25 Secrets");
    w.remove(".certgen/karmada/paths.json");
    expect((await w.ok(["status"])).stdout).toMatch("Profile: karmada-hardened.yaml");
  });

  it.each([true, false])(
    "takes no bundled profile for one that only adds labels (state says which: %s)",
    async (says) => {
      w.write("pki/karmada.yaml", { extends: "karmada.yaml", defaults: { labels: { team: "platform" } } });
      await w.ok(["--profile", "pki/karmada.yaml"]);
      w.remove(".certgen/karmada/paths.json");
      const state = decodeState(w.read(".certgen/karmada/state.json"), "karmada", "");
      if (!says) w.write(".certgen/karmada/state.json", encodeState({ ...state, bundled: undefined }));
      await w.refuses(["generate"], "cannot tell");
    },
  );

  it("writes where the last run did, and makes no second install of a renamed profile", async () => {
    w.write("p.yaml", profile({ components: { web: WEB } }));
    await w.ok(["--profile", "p.yaml", "--out-dir", "deploy"]);
    expect((await w.ok(["--renew", "web"])).stdout).toMatch("1 Secret in deploy");
    await w.ok(["--state-only", "--renew", "web"]);
    expect((await w.ok(["--renew", "web"])).stdout).toEqual(expect.stringContaining("in state"));
    expect(w.exists("out")).toBe(false);
    w.write("p.yaml", profile({ name: "other", components: { web: WEB } }));
    await w.refuses(["generate"], "cannot tell");
  });

  it("asks where there is no state, or more than one", async () => {
    await w.refuses(["status"], "no state in .certgen", "pass --profile karmada.yaml");
    for (const name of ["karmada.yaml", "webhook.yaml"]) await w.ok(["--profile", name]);
    await w.refuses(["status"], "state for karmada, webhook");
  });
});

describe("a note of the last run's paths", () => {
  const NOTE = ".certgen/karmada/paths.json";
  const renew = ["--renew", "admin"];
  const inProject = { cwd: "project" };
  const places = (to) => ["--out-dir", `${to}out`, "--cert-dir", `${to}certs`, "--record", `${to}record.json`];
  const editNote = (folder, change) =>
    w.write(`${folder}/${NOTE}`, JSON.stringify(change(JSON.parse(w.read(`${folder}/${NOTE}`)))));
  const asReleased = (note) => ({ ...note, stamp: undefined });
  beforeEach(() => w.write("project/README", ""));

  it("counts for places outside the project, where the user typed them", async () => {
    await w.ok([...KARMADA, ...places("../outside/")], inProject);
    await w.ok(renew, inProject);
    expect(w.read("outside/certs/client.crt")).toBe(w.state("karmada", "project/.certgen").certificates.admin.cert);
  });

  it.each([
    ["was moved", () => (renameSync(w.path("project"), w.path("moved")), "moved")],
    ["came from another machine", () => (editNote("project", (note) => ({ ...note, stamp: "theirs" })), "project")],
    ["an earlier release wrote", () => (editNote("project", asReleased), "project")],
  ])("writes nothing outside a project that %s, until the flags that it prints are passed", async (_, change) => {
    await w.ok([...KARMADA, ...places("../outside/")], inProject);
    const [cwd, before] = [change(), w.snapshot("outside")];
    await w.ok(renew, { cwd });
    const { stderr } = await w.ok(renew, { cwd });
    expect(w.snapshot("outside")).toEqual(before);
    expect(w.exists(`${cwd}/out`)).toBe(false);
    const flags = [...stderr.matchAll(/If it is yours, pass (.*)/g)].flatMap(([, words]) => words.split(" "));
    await w.ok(flags, { cwd });
    expect((await w.ok(renew, { cwd })).stderr).not.toMatch("If it is yours");
    expect(w.read("outside/certs/client.crt")).toBe(w.state("karmada", `${cwd}/.certgen`).certificates.admin.cert);
    expect(JSON.parse(w.read("outside/record.json")).revision).toBe(4);
  });

  it("of an earlier release still counts inside the project", async () => {
    await w.ok([...KARMADA, ...places("deploy/")], inProject);
    editNote("project", asReleased);
    expect((await w.ok(renew, inProject)).stdout).toMatch("Secrets in deploy/out");
    expect(w.read("project/deploy/certs/client.crt")).toBe(
      w.state("karmada", "project/.certgen").certificates.admin.cert,
    );
  });

  it.each(["../../../public", "../../link", "/PUBLIC"])(
    "that came with a repository sends no key to %s",
    async (to) => {
      await w.ok([...KARMADA, "--state-only"], inProject);
      w.write("public/index.html", "");
      symlinkSync("../public", w.path("project/link"));
      const outDir = to.replace("/PUBLIC", w.path("public"));
      editNote("project", () => ({ format: 1, bundled: "karmada.yaml", outDir }));
      expect((await w.ok(["generate"], inProject)).stderr).toMatch("pass --out-dir");
      expect(w.files("public")).toEqual(["public/index.html"]);
    },
  );

  it("is not got round by a link named out", async () => {
    await w.ok([...KARMADA, "--state-only"], inProject);
    w.remove(`project/${NOTE}`);
    w.write("public/index.html", "");
    symlinkSync("../public", w.path("project/out"));
    await w.refuses(renew, "pass --out-dir out", inProject);
    await w.ok(["--out-dir", "out"], inProject);
    w.remove(`project/${NOTE}`);
    expect((await w.ok(renew, inProject)).stdout).toMatch("Secrets in out");
  });

  it.each(["", "{", "[]", '{"format":99}', "\0\0\0"])(
    "that holds %j is a warning, and is written anew",
    async (text) => {
      await w.ok(KARMADA);
      const before = w.state().certificates.admin.cert;
      w.write(NOTE, text);
      expect((await w.ok(renew)).stderr).toMatch(/warning: .*paths.json is damaged/);
      expect(w.state().certificates.admin.cert).not.toBe(before);
      expect((await w.ok(renew)).stderr).not.toMatch("paths.json");
    },
  );
});

describe("--cert-dir and --record", () => {
  const renew = ["--renew", "admin"];
  const admin = () => kubeconfigCredential(w.read(ADMIN)).cert;
  beforeEach(() => w.ok([...KARMADA, "--cert-dir", "certs", "--record", "record.json"]));

  it("are kept up to date until they are switched off", async () => {
    await w.ok(renew);
    expect(admin()).toEqual(w.state().certificates.admin.cert);
    expect(JSON.parse(w.read("record.json")).revision).toBe(2);
    await w.ok(["--no-cert-dir", "--no-record"]);
    expect((await w.ok(renew)).stderr).toMatch("Any copy of admin.kubeconfig still holds the old certificate");
    expect(admin() === w.state().certificates.admin.cert).toBe(false);
    expect(JSON.parse(w.read("record.json")).revision).toBe(2);
  });

  it("are not made anew once deleted, and an edit there stops no run that does not name them", async () => {
    w.write(ADMIN, `${w.read(ADMIN)}# mine\n`);
    w.write("record.json", "{");
    expect((await w.ok(renew)).stderr).toMatch(/record.json is not kept up[^]*admin.kubeconfig has been edited/);
    expect(w.read(ADMIN).endsWith("# mine\n")).toBe(true);
    expect(w.read("certs/client.crt")).toEqual(w.state().certificates.admin.cert);
    await w.refuses(["--cert-dir", "certs", "--no-record"], "did not write this file");
    w.remove("certs");
    expect((await w.ok(renew)).stderr).toEqual(expect.stringContaining("--no-cert-dir"));
    expect(w.exists("certs")).toBe(false);
  });

  it("follow a move of the state, but not a copy of it, nor --state-only", async () => {
    const before = w.snapshot("certs");
    w.copy(".certgen", "copy");
    await w.ok([...renew, "--state", "copy", "--out-dir", "elsewhere"]);
    await w.ok([...renew, "--state-only"]);
    expect(w.snapshot("certs")).toEqual(before);
    await w.ok(["state", "move", "--to", "moved"]);
    await w.ok(["--state", "moved", "--out-dir", "out"]);
    expect(admin()).toBe(w.state("karmada", "moved").certificates.admin.cert);
    expect((await w.ok(["--state", "moved", "--cert-dir", "handout"])).stderr).toMatch("takes the place of certs");
  });

  it("hold a rotation up while a copy lags", async () => {
    w.copy("certs", "hosts");
    await w.ok(["rotate-ca", "etcd", "--stage", "trust"]);
    const issue = ["rotate-ca", "etcd", "--stage", "issue", "--against", "out", "--against"];
    await w.refuses([...issue, "hosts"], "hosts/etcd-ca.crt");
    await w.ok([...issue, "certs"]);
  });

  it("hold only the files that were chosen, which diff then expects", async () => {
    const files = () => w.files("certs").filter((name) => !name.includes("/."));
    expect(files()).toHaveLength(57);
    expect((await w.ok(["--cert-files", "admin.kubeconfig,main", "--cert-files", "etcd*.crt"])).stdout).toMatch(
      /remove +52 files/,
    );
    await w.ok(renew);
    expect(files()).toEqual([
      ADMIN,
      "certs/ca.crt",
      "certs/etcd-ca.crt",
      "certs/etcd-etcd-client.crt",
      "certs/etcd.crt",
    ]);
    await w.ok(["diff", "--cert-dir", "certs"]);
    w.remove("certs/etcd.crt");
    expect((await w.json(["diff", "--cert-dir", "certs"], 1)).summary.create).toBe(1);
    await w.refuses(["--cert-files", "admn"], 'Did you mean "admin"');
    await w.refuses(["--no-cert-dir", "--cert-files", "admin"], "Add --cert-dir");
    await w.ok(["--cert-files", "all"]);
    expect(files()).toHaveLength(57);
  });

  it("give each member a folder with all that its host needs", async () => {
    await w.ok(["--cert-layout", "members", "--set", "members=a,b", "--cert-files", "agent,ca.crt"]);
    const own = ["agent.crt", "agent.key", "agent.kubeconfig", "ca.crt"];
    expect(w.files("certs/a")).toEqual(own.map((name) => `certs/a/${name}`));
    await w.must("openssl", ["verify", "-CAfile", "certs/a/ca.crt", "certs/a/agent.crt"]);
    expect((await w.ok(["diff", "--cert-dir", "certs"])).stderr).not.toMatch("Not compared");
    w.copy("certs/b/agent.key", "certs/a/agent.key");
    expect((await w.json(["diff", "--cert-dir", "certs"], 1)).summary.reissue).toBe(1);
    w.remove("certs/a/agent.key");
    await w.ok(["--remove", "members=b"]);
    expect(w.exists("certs/b")).toBe(false);
    expect(w.files("certs/a").length).toBe(4);
    symlinkSync(w.path("out"), w.path("certs/c"));
    await w.refuses(["--cert-dir", "certs", "--add", "members=c"], "certs/c/");
  });
});

it("warns that another namespace moves the install, and its command makes a second one", async () => {
  await w.ok(KARMADA);
  const { stderr } = await w.ok(["--set", "namespace=other", "--dry-run"]);
  expect(stderr).toMatch(/moves the install: 27 Secrets.*--set namespace=karmada-system/);
  await w.must("sh", ["-c", /of its own: (.*)/.exec(stderr)[1]]);
  expect(w.objects(HOST).length).toBe(27);
  expect(w.objects("out-other/karmada-host/other").length).toBe(27);
  expect(w.state("karmada", ".certgen-other").cas).not.toEqual(w.state().cas);
});

it.each(["--renew", "history", "revoke"])("%s karmada-scheduler suggests its kubeconfig", async (word) => {
  await w.ok(KARMADA);
  await w.refuses([word, "karmada-scheduler"], 'Did you mean "karmada-scheduler-config"');
});

describeWith("script")("on a terminal", () => {
  it.each([
    [24, /-cert and 23 more/],
    [60, /karmada-webhook-config/],
  ])("of %i rows, a first run fits", async (rows, shown) => {
    const command = `stty rows ${rows} cols 200; certgen --profile karmada.yaml`;
    const stdout = await w.must("script", ["-qec", command, "/dev/null"]);
    expect(stdout.split("\n").length <= rows).toBe(true);
    expect(stdout).toEqual(expect.stringMatching(shown));
  });
});

describeLive()("a first run", () => {
  it("ends with a command that works, and apply keeps the folder of an earlier run", async () => {
    const plane = await ControlPlane.generated();
    try {
      w.env.KUBECONFIG = plane.kubeconfigFor(plane.admin, "all", ["karmada-host", "default"]);
      const { stdout } = await w.ok([...KARMADA, "--cert-dir", "certs"]);
      await w.must("sh", ["-c", stdout.trimEnd().split("\n").at(-1)]);
      expect((await plane.get("secrets", "-n", "karmada-system")).items).toHaveLength(27);
      await w.ok(["apply", "--cluster", "karmada-host", "--renew", "admin"]);
      expect(kubeconfigCredential(w.read(ADMIN)).cert).toBe(w.state().certificates.admin.cert);

      w.write("p.yaml", profile({ components: { web: WEB } }));
      await w.must("sh", ["-c", (await w.ok(["--profile", "p.yaml"])).stdout.trimEnd().split("\n").at(-1)]);
      await plane.get("secret", "web-cert");
    } finally {
      await plane.stop();
    }
  });
});
