// The single executable, in a root that has no Node, no shell and none of the package's files.
import { symlinkSync } from "node:fs";
import { basename } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { ControlPlane } from "./support/control-plane.js";
import { layProgram } from "./support/system-root.js";
import { describeLive } from "./support/tools.js";
import { HOST, KARMADA, ROOT, Workspace } from "./support/workspace.js";

const NODE = process.env.CERTGEN_TEST_STATIC_NODE ?? process.execPath;
const IS_STUB = NODE === process.execPath && process.config.variables.node_shared;
if (IS_STUB)
  process.stderr.write("\n*** SKIPPED: the executable. Set CERTGEN_TEST_STATIC_NODE: see docs/development.md. ***\n");

(IS_STUB && !process.env.CI ? describe.skip : describeLive("unshare", "kustomize", "age-keygen"))(
  "the executable",
  () => {
    const release = new Workspace();
    beforeAll(() =>
      release.must(process.execPath, ["scripts/package.js", "--node", NODE, "--out", release.dir, "--no-image"], {
        cwd: ROOT,
      }),
    );

    function jail() {
      const w = new Workspace();
      const libraries = layProgram(w.dir, release.path("certgen"), "bin/certgen");
      expect(
        libraries
          .map((path) => basename(path))
          .filter((name) => !/^(ld-|lib(c|m|dl|pthread|gcc_s|stdc\+\+|atomic)\.)/.test(name)),
      ).toEqual([]);
      const run = (args, options) =>
        w.must("unshare", ["--map-root-user", `--root=${w.dir}`, "--wd=/", "/bin/certgen", ...args], options);
      return [w, run];
    }

    it("runs the main job, and each command that needs no cluster", async () => {
      const [w, run] = jail();
      await w.must("age-keygen", ["-o", "age.key"]);
      const recipient = (await w.must("age-keygen", ["-y", "age.key"])).trim();
      w.env.CERTGEN_AGE_KEY_FILE = "/age.key";
      await run(["--profile", "karmada-hardened.yaml", "--add", "members=a", "--age-recipient", recipient]);
      expect(w.objects(HOST)).toHaveLength(25);
      for (const [line, shown] of Object.entries({
        "--help": "webhook.yaml",
        "--version": /^\d+\./,
        "init own.yaml --extends karmada.yaml": "",
        status: "1 pull (a)",
        "history etcd": "current",
        "diff --against out": "keep",
        "audit --against out -o html --fail-on none": "<html",
        "revoke etcd --dry-run": "Rotate etcd",
        "rotate-ca etcd --stage trust": "trust",
        "rewire --policy v1": "MutatingAdmissionPolicy",
        "completion bash": "karmada-hardened.yaml",
        "state move --to moved": "",
        "adopt --profile karmada-hardened.yaml --state adopted --set members=a --against out --trust-only missing":
          "State is written",
      }))
        expect(await run(line.split(" ")), line).toMatch(shown);
    });

    it("runs each command that needs one", async () => {
      const [w, run] = jail();
      const plane = await ControlPlane.generated(w, { controllers: true });
      try {
        w.copy(plane.kubeconfig, "config");
        const live = (...args) => run([...args, "--kubeconfig", "/config"]);
        expect(await live("apply")).toMatch("27 create");
        expect(
          await live(
            "migrate",
            "--new",
            "--set",
            "installer=helm",
            "--set",
            "namespace=other",
            "--state",
            "second",
            "--out-dir",
            "second-out",
            ...KARMADA,
            "--dry-run",
          ),
        ).toMatch("Dry run");
        const { server, token, caHash } = JSON.parse(await live("token", "create", "--member", "m", "-o", "json"));
        const joining = run([
          "join",
          "--server",
          server,
          "--token",
          token,
          "--ca-hash",
          caHash,
          "--member",
          "m",
          "--state",
          "member",
          "--out-dir",
          "joined",
        ]);
        let isDone = false;
        void joining.finally(() => (isDone = true)).catch(() => {});
        while (!isDone) await live("approve");
        await joining;
        expect(w.exists("joined/m/agent.kubeconfig")).toBe(true);
      } finally {
        await plane.stop();
      }
    });

    it("serves kustomize in both of the plugin's forms, and loads a key store's library", async () => {
      const w = new Workspace();
      const certgen = release.path("certgen");
      w.copy(`${ROOT}/examples/kustomize/base`, ".");
      await w.must(certgen, ["--profile", "webhook.yaml", "--set", "service=policy", "--set", "namespace=policy"]);
      w.remove(`${w.dir}.bin/certgen-kustomize`);
      symlinkSync(certgen, `${w.dir}.bin/certgen-kustomize`);
      const built = await w.must("kustomize", ["build", "--enable-alpha-plugins", "--enable-exec"]);
      w.env.KUSTOMIZE_PLUGIN_HOME = w.path("plugins");
      await w.must(certgen, ["kustomize", "install"]);
      w.remove(`${w.dir}.bin/certgen`);
      for (const name of ["secrets.yaml", "ca-bundles.yaml"])
        w.write(name, w.read(name).replace(/ {2}annotations:\n.*\n.*\n/, ""));
      expect(await w.must("kubectl", ["kustomize", "--enable-alpha-plugins"])).toEqual(built);
      expect(built).toEqual(expect.stringContaining("tls.key"));

      const stored = (uri) =>
        w.exec(certgen, [...KARMADA, "--set", "csrSigner=certgen", "--set", `keyStore=${uri}`], {
          env: { CERTGEN_PKCS11_PIN: "1" },
        });
      const hsm = "pkcs11:token=t?module-path=/absent.so";
      expect((await stored(hsm)).stderr).toMatch("pkcs11js, which is not installed");
      symlinkSync(`${ROOT}/node_modules`, release.path("node_modules"));
      expect((await stored(hsm)).stderr).toMatch("/absent.so");
    });
  },
);
