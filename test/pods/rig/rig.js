// A one-node Kubernetes cluster with real pods. It lives in namespaces of its own, with no route out, and its root is an
// unprivileged user of the machine. It ends with the process that started it.
import { execFileSync, spawn } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { dump } from "js-yaml";
import { describe } from "vitest";
import { until } from "../../support/control-plane.js";
import { describeLive, which } from "../../support/tools.js";
import { Workspace } from "../../support/workspace.js";
import { imageArchive } from "./image.js";
import { CNI_PLUGINS, daemons, ETCD_WRAPPER, HOME, NODE, nodeFiles, SERVICES } from "./node.js";

const OUTSIDE_ID = 300_000;
const PROGRAMS = ["etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kubectl"];
const NODE_PROGRAMS = ["kube-scheduler", "kubelet", "kube-proxy", "coredns"];
export const IMAGE = "certgen.test/programs:1";

/** `describe`, for root on a machine that has the programs. */
export function describePods(...more) {
  if (process.getuid() === 0)
    return describeLive(...NODE_PROGRAMS, "containerd", "runc", "busybox", "iptables", "ip", "curl", ...more);
  if (process.env.CI) throw new Error("CI needs root for the tests on real pods.");
  process.stderr.write("\n*** SKIPPED: the tests on real pods, which need root. See docs/development.md. ***\n");
  return describe.skip;
}

/** Process 1. When its input closes it ends, and the kernel ends every other process and mount of the rig. */
const INIT = `set -e
  mount -t tmpfs none /run && mkdir ${HOME} && mount --no-canonicalize --bind . ${HOME}
  mount --bind ${HOME}/lib /var/lib && mount --bind ${HOME}/log /var/log && mount -t tmpfs none /opt
  mount --make-rshared /
  hostname node
  ip link set lo up
  ip link add eth0 type bridge && ip address add ${NODE}/24 dev eth0 && ip link set eth0 up
  ip route add ${SERVICES} dev eth0
  echo ready
  cat >/dev/null`;

export class Rig {
  dir = fs.mkdtempSync(join(tmpdir(), "certgen-rig-"));
  kubeconfig = join(this.dir, "kubeconfig");
  #init;
  #pid;

  /** `programs` are further names on PATH that pods are to find. With `policies`, it serves MutatingAdmissionPolicy. */
  static async start(programs = [], { policies = false } = {}) {
    const rig = new Rig();
    try {
      rig.#lay(programs);
      await rig.#enclose();
      await rig.#boot(programs, daemons(policies));
    } catch (error) {
      await rig.stop();
      throw error;
    }
    return rig;
  }

  #lay(programs) {
    for (const folder of ["bin", "cni", "lib", "log"]) fs.mkdirSync(join(this.dir, folder));
    // Copies, since the rig's root may be unable to read them where they lie.
    for (const name of [...PROGRAMS, ...NODE_PROGRAMS, ...programs])
      fs.copyFileSync(which(name), join(this.dir, "bin", name));
    fs.renameSync(join(this.dir, "bin/etcd"), join(this.dir, "bin/etcd-real"));
    fs.writeFileSync(join(this.dir, "bin/etcd"), ETCD_WRAPPER, { mode: 0o755 });
    for (const name of CNI_PLUGINS) fs.copyFileSync(`/usr/lib/cni/${name}`, join(this.dir, "cni", name));
    for (const [name, content] of Object.entries(nodeFiles(IMAGE))) fs.writeFileSync(join(this.dir, name), content);
    execFileSync("chown", ["-R", `${OUTSIDE_ID}:${OUTSIDE_ID}`, this.dir]);
  }

  async #enclose() {
    // Only a process outside a user namespace can map a range of ids into it, so the shell waits for that.
    const enter = `read go && exec setpriv --reuid 0 --regid 0 --clear-groups unshare --net --mount --pid --uts --ipc --fork --kill-child --mount-proc sh -c "$0"`;
    const init = spawn("unshare", ["--user", "--keep-caps", "sh", "-c", enter, INIT], {
      cwd: this.dir,
      env: { PATH: "/usr/sbin:/usr/bin:/sbin:/bin" },
    });
    this.#init = init;
    let said = "";
    for (const stream of [init.stdout, init.stderr]) stream.on("data", (chunk) => (said += chunk));
    const userOf = (pid) => fs.readlinkSync(`/proc/${pid}/ns/user`);
    await until("a user namespace", () => userOf(init.pid) !== userOf("self"), 10);
    for (const map of ["uid_map", "gid_map"]) fs.writeFileSync(`/proc/${init.pid}/${map}`, `0 ${OUTSIDE_ID} 65536`);
    init.stdin.write("go\n");
    await until(
      () => `the rig's namespaces: ${said}`,
      () => said.includes("ready"),
      10,
    );
    this.#pid = fs.readFileSync(`/proc/${init.pid}/task/${init.pid}/children`, "utf8").trim();
  }

  #inside(command, stdio) {
    const env = { PATH: `${HOME}/bin:/usr/sbin:/usr/bin:/sbin:/bin`, HOME };
    return spawn("nsenter", ["--target", this.#pid, "--all", "env", "-C", HOME, ...command], { env, stdio });
  }

  /** Starts a program that ends with the rig. */
  launch(command, name = command[0]) {
    const log = fs.openSync(join(this.dir, "log", `${name}.log`), "w");
    this.#inside(command, ["ignore", log, log]);
    fs.closeSync(log);
  }

  async exec(command, input) {
    const child = this.#inside(command, ["pipe", "ignore", "inherit"]);
    child.stdin.end(input);
    if ((await new Promise((settle) => child.on("close", settle))) !== 0)
      throw new Error(`${command.join(" ")} failed.`);
  }

  /** Writes files below the rig's folder, for its root to read. */
  addFiles(folder, files) {
    for (const [name, content] of Object.entries(files)) {
      fs.mkdirSync(dirname(join(this.dir, folder, name)), { recursive: true });
      fs.writeFileSync(join(this.dir, folder, name), content);
    }
    execFileSync("chown", ["-R", `${OUTSIDE_ID}:${OUTSIDE_ID}`, join(this.dir, folder)]);
  }

  async #boot(programs, { first, then }) {
    const launch = (commands) => commands.forEach((command) => this.launch(command));
    this.work = this.workspace();
    launch(first);
    await this.wait("the apiserver", () => this.kubectl(["get", "--raw", "/readyz"]));
    launch(then);
    this.programs = [...PROGRAMS, ...programs];
    await this.addImages(IMAGE);
    await this.wait("the node", () => this.kubectl(["wait", "--for=condition=Ready", "node/node", "--timeout=3s"]));
    await this.wait("cluster DNS", () =>
      this.kubectl([
        "--server=https://kubernetes.default.svc",
        "--request-timeout=2s",
        "get",
        "serviceaccount",
        "default",
      ]),
    );
  }

  /** Pods that start from now on find the programs of this folder, in place of those of the same names. */
  replacePrograms(folder) {
    for (const name of fs.readdirSync(folder).filter((each) => this.programs.includes(each))) {
      fs.rmSync(join(this.dir, "bin", name));
      fs.copyFileSync(join(folder, name), join(this.dir, "bin", name));
    }
  }

  /** Every image is the same one: its programs are mounted from the rig. */
  addImages = (...names) => this.importImage(imageArchive(names, this.programs));

  importImage = (archive, ...flags) => this.exec(["ctr", ...flags, "-n", "k8s.io", "images", "import", "-"], archive);

  /** A folder whose commands run in the rig's network, and see its DNS. */
  workspace(files) {
    const w = new Workspace(files);
    const withDns = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/resolv.conf && exec "$@"'];
    w.wrapper = ["nsenter", "--target", this.#pid, "--net", ...withDns, join(this.dir, "resolv.conf")];
    for (const name of ["http_proxy", "https_proxy"]) w.env[name] = w.env[name.toUpperCase()] = undefined;
    return w;
  }

  kubectl = (args, input) => this.work.must("kubectl", ["--kubeconfig", this.kubeconfig, ...args], { input });
  apply = (...objects) =>
    this.kubectl(
      ["apply", "--server-side", "-f", "-"],
      objects.map((item) => dump(item, { noRefs: true })).join("---\n"),
    );
  get = async (...args) => JSON.parse(await this.kubectl(["get", ...args, "-o", "json"]));
  wait = (what, check, seconds = 120) =>
    until(
      () => `${what}\n${this.logs()}`,
      async () => (await check()) !== false,
      seconds,
    );

  /** The end of each log of the node and of its pods. */
  logs() {
    const folder = join(this.dir, "log");
    return fs
      .readdirSync(folder, { recursive: true })
      .filter((name) => name.endsWith(".log") && !name.startsWith("containers/"))
      .map((name) => `--- ${name}\n${fs.readFileSync(join(folder, name), "utf8").slice(-600)}`)
      .join("\n");
  }

  async stop() {
    const init = this.#init;
    if (init?.exitCode === null) await new Promise((settle) => init.on("exit", settle).stdin.end());
    fs.rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 });
  }
}
