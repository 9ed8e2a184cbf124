// The one image of the rig, as `docker save` would write it: busybox, and links to what every container gets mounted.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { copyFileSync, readFileSync, symlinkSync } from "node:fs";
import { which } from "../../support/tools.js";
import { Workspace } from "../../support/workspace.js";

const tar = (folder, ...names) =>
  execFileSync("tar", ["-C", folder, "--mode=a+rX", "-c", ...names], { maxBuffer: 64 * 2 ** 20 });

export function imageArchive(names, programs) {
  const w = new Workspace({
    "root/etc/passwd": "root:x:0:0::/tmp:/bin/sh\n",
    // Without it, the CAs that the chart makes are X.509 v1.
    "root/etc/ssl/openssl.cnf": readFileSync("/etc/ssl/openssl.cnf"),
    "root/tmp/.keep": "",
    "root/bin/.keep": "",
  });
  const link = (target, name) => symlinkSync(target, w.path("root", name));
  copyFileSync(which("busybox"), w.path("root/bin/busybox"));
  for (const name of ["sh", "sleep", "nc", "wget"]) link("busybox", `bin/${name}`);
  for (const name of programs) link(`/usr/local/bin/${name}`, `bin/${name}`);
  for (const name of ["lib", "lib64", "bin/bash"]) link(`/usr/${name}`, name);
  const layer = tar(w.path("root"), ".");
  w.write("layer.tar", layer);
  const config = {
    os: "linux",
    architecture: process.arch === "x64" ? "amd64" : process.arch,
    config: { Env: ["PATH=/usr/local/bin:/usr/bin:/bin"], Cmd: ["/bin/sleep", "inf"] },
    rootfs: { type: "layers", diff_ids: [`sha256:${createHash("sha256").update(layer).digest("hex")}`] },
  };
  w.write("config.json", JSON.stringify(config));
  w.write("manifest.json", JSON.stringify([{ Config: "config.json", RepoTags: names, Layers: ["layer.tar"] }]));
  return tar(w.dir, "manifest.json", "config.json", "layer.tar");
}
