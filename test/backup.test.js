// certgen state export and import.
import { statSync } from "node:fs";
import { expect, it, onTestFinished } from "vitest";
import { ControlPlane } from "./support/control-plane.js";
import { describeLive } from "./support/tools.js";
import { profile, WEB, Workspace } from "./support/workspace.js";

const P = ["--profile", "p.yaml"];
const shop = () => new Workspace({ "p.yaml": profile({ authorities: { main: {} }, components: { web: WEB } }) });

it("gives back the very state, with which a rerun changes no byte", async () => {
  const w = shop();
  await w.ok(P);
  const before = w.state("shop");
  expect((await w.ok(["state", "export", "backup", ...P])).stdout).toMatch("in the clear");
  expect(statSync(w.path("backup")).mode & 0o777).toBe(0o600);
  w.remove(".certgen");
  await w.ok(["state", "import", "backup", ...P]);
  const output = w.snapshot("out");
  await w.ok(P);
  expect({ state: w.state("shop"), output: w.snapshot("out") }).toEqual({ state: before, output });
});

it("replaces only what came earlier in the same install's life", async () => {
  const w = shop();
  const other = ["--state", "other", "--out-dir", "other-out"];
  await w.ok(P);
  await w.ok(["state", "export", "old", ...P]);
  w.copy(".certgen", "earlier");
  await w.ok([...P, "--renew", "web"]);
  await w.ok([...P, ...other]);
  await w.refuses(["state", "import", "old", ...P], "revision 2, which is later than 1");
  await w.refuses(["state", "import", "old", ...P, "--state", "other"], "another install's state");
  await w.refuses(["state", "export", "old", ...P, "--state", "other"], "another install's state");
  await w.refuses(["state", "export", "p.yaml", ...P], "no backup");
  await w.refuses(["state", "import", "p.yaml", ...P, "--state", "empty"], "p.yaml:1");
  await w.ok(["state", "export", "old", ...P]);
  expect(await w.json(["state", "import", "old", ...P, "--state", "earlier"])).toMatchObject({ revision: 2 });
  expect(w.state("shop", "earlier")).toEqual(w.state("shop"));
});

describeLive("age")("encrypted state in a cluster", () => {
  it("stays encrypted in its backup, and comes back into another Secret", async () => {
    const [w, plane] = [shop(), await ControlPlane.generated()];
    onTestFinished(() => plane.stop());
    await w.must("age-keygen", ["-o", "identity"]);
    const recipient = (await w.must("age-keygen", ["-y", "identity"])).trim();
    const at = (name) => [
      ...P,
      "--state",
      `secret://default/${name}`,
      "--kubeconfig",
      plane.kubeconfig,
      "--age-key-file",
      "identity",
    ];
    await w.ok([...at("one"), "--age-recipient", recipient]);
    expect(await w.json(["state", "export", "backup", ...at("one")])).toMatchObject({ encrypted: true });
    expect(await w.must("age", ["--decrypt", "-i", "identity", "backup"])).toMatch('"authorities"');
    await w.ok(["state", "import", "backup", ...at("two")]);
    await w.ok(["diff", "--against", "out", ...at("two")]);
  });
});
