// An empty folder in which a test runs certgen as a user would.
import { spawn } from "node:child_process";
import { X509Certificate } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { dump, load, loadAll } from "js-yaml";
import { expect } from "vitest";

export const ROOT = resolve(import.meta.dirname, "../..");
export const BIN = join(ROOT, "bin/certgen.cjs");
export const KARMADA = ["--profile", "karmada.yaml"];
export const HOST = "out/karmada-host/karmada-system";
/** A private key, in the clear or in any of base64's three alignments. */
export const KEY_BYTES = /PRIVATE KEY|UFJJVkFURSBLRVk|BSSVZBVEUgS0VZ|QUklWQVRFIEtFW|MIG[HE]AgEA|MII[EG]..IBA/;

export const text = (secret, key) => Buffer.from(secret.data[key], "base64").toString();
export const encode = (value) => Buffer.from(value).toString("base64");
export const pems = (bundle) => bundle.match(/-----BEGIN [^]*?-----END .*-----\n?/g) ?? [];
export const codes = (item) => item.reasons.map(({ code }) => code);

/** The certificate, key and CA of a TLS Secret or of a kubeconfig Secret. */
export function credential(secret) {
  if (secret.kind !== "Secret") return undefined;
  if (secret.data["tls.crt"])
    return {
      cert: text(secret, "tls.crt"),
      key: text(secret, "tls.key"),
      ca: secret.data["ca.crt"] && text(secret, "ca.crt"),
    };
  const name = ["karmada.config", "kubeconfig"].find((key) => secret.data[key]);
  return name && kubeconfigCredential(text(secret, name));
}

export function kubeconfigCredential(source) {
  const { users, clusters } = load(source);
  const data = { ...users[0].user, ...clusters[0].cluster };
  const [cert, key, ca] = ["client-certificate", "client-key", "certificate-authority"].map((field) =>
    text({ data }, `${field}-data`),
  );
  return { cert, key, ca };
}

export const leaf = (secret) => new X509Certificate(credential(secret).cert);

/** Each Secret that is not kept, with its action and reasons. */
export function changes(report) {
  return Object.fromEntries(
    report.secrets.filter(({ action }) => action !== "keep").map((item) => [item.name, [item.action, ...codes(item)]]),
  );
}

export function profile(body) {
  return dump({ apiVersion: "certgen/v1", kind: "Profile", name: "shop", authorities: { main: {} }, ...body });
}
export const WEB = { role: "server", authority: "main", cn: "web", sans: ["web.shop.svc"] };

export class Workspace {
  dir = fs.mkdtempSync(join(process.env.CERTGEN_TEST_SCRATCH, "w"));
  env = { HOME: this.dir, KUBECONFIG: join(this.dir, "no-kubeconfig"), PATH: `${this.dir}.bin:${process.env.PATH}` };
  /** A command that runs the one that follows it. */
  wrapper = [];

  constructor(files = {}) {
    fs.mkdirSync(`${this.dir}.bin`);
    for (const name of ["certgen", "certgen-kustomize"])
      fs.symlinkSync(join(ROOT, `bin/${name}.cjs`), `${this.dir}.bin/${name}`);
    for (const [name, content] of Object.entries(files)) this.write(name, content);
  }

  path = (...parts) => resolve(this.dir, ...parts);
  read = (name) => fs.readFileSync(this.path(name), "utf8");
  exists = (name) => fs.existsSync(this.path(name));
  remove = (name) => fs.rmSync(this.path(name), { recursive: true, force: true });
  copy = (from, to) => fs.cpSync(this.path(from), this.path(to), { recursive: true });
  secret = (name, folder = HOST) => load(this.read(`${folder}/${name}.yaml`));
  state = (name = "karmada", root = ".certgen") => JSON.parse(this.read(`${root}/${name}/state.json`));

  /** The certificate and key that an authority signs with. */
  ca(authority, name) {
    const { cas, authorities } = this.state(name);
    const { cert, key } = cas[authorities[authority].active];
    return { cert, key: key.pem };
  }

  write(name, content) {
    fs.mkdirSync(dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(
      this.path(name),
      typeof content === "string" || Buffer.isBuffer(content) ? content : dump(content),
    );
    return this.path(name);
  }

  files(folder = ".") {
    return fs
      .readdirSync(this.path(folder), { recursive: true })
      .map((name) => join(folder, name))
      .filter((name) => fs.lstatSync(this.path(name)).isFile())
      .sort();
  }

  objects(folder) {
    return this.files(folder)
      .filter((name) => name.endsWith(".yaml"))
      .flatMap((name) => loadAll(this.read(name)));
  }

  /** The bytes and time of every file, and the time of every folder. */
  snapshot(folder = ".") {
    return Object.fromEntries(
      fs.readdirSync(this.path(folder), { recursive: true }).map((name) => {
        const stats = fs.lstatSync(this.path(folder, name), { bigint: true });
        return [name, `${stats.mtimeNs} ${stats.isFile() ? this.read(join(folder, name)) : ""}`];
      }),
    );
  }

  /** Starts a program. `done` gives its exit code and output. */
  start(program, args, { input = "", env = {}, cwd = "." } = {}) {
    const [first, ...rest] = [...this.wrapper, program, ...args];
    const child = spawn(first, rest, {
      cwd: this.path(cwd),
      env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined, ...this.env, ...env },
    });
    const output = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"])
      child[stream].setEncoding("utf8").on("data", (chunk) => (output[stream] += chunk));
    child.stdin.on("error", () => {}).end(input);
    const done = new Promise((settle, reject) =>
      child.on("error", reject).on("close", (code, signal) => settle({ code, signal, ...output })),
    );
    return { child, output, done };
  }

  exec = (program, args, options) => this.start(program, args, options).done;

  async must(program, args, options) {
    const result = await this.exec(program, args, options);
    expect(result.code, `${program} ${args.join(" ")}\n${result.stderr}${result.stdout.slice(0, 2000)}`).toBe(0);
    return result.stdout;
  }

  /** Builds test/support/NAME.go as ./NAME. */
  buildGo(name) {
    const env = { CGO_ENABLED: "0", GOTOOLCHAIN: "local", GOCACHE: `${ROOT}/node_modules/.cache/go` };
    return this.must("go", ["build", "-o", name, `${ROOT}/test/support/${name}.go`], { env });
  }

  /** No run of certgen may show a key or a stack trace. */
  async run(args, options) {
    const result = await this.exec(process.execPath, [BIN, ...args], options);
    expect(result.stderr).not.toMatch(/^\s+at |fault in certgen/m);
    expect(result.stdout + result.stderr).not.toMatch(KEY_BYTES);
    return result;
  }

  async ok(args, options) {
    const result = await this.run(args, options);
    expect(result.code, `certgen ${args.join(" ")}\n${result.stderr}${result.stdout}`).toBe(0);
    return result;
  }

  async json(args, code = 0, options) {
    const result = await this.run([...args, "-o", "json"], options);
    expect(result.code, `certgen ${args.join(" ")}\n${result.stderr}${result.stdout.slice(0, 3000)}`).toBe(code);
    return JSON.parse(result.stdout);
  }

  /** Exit 2, these words, and nothing written. */
  async refuses(args, ...patterns) {
    const options = patterns.find((item) => item.constructor === Object);
    const before = this.snapshot();
    const result = await this.run(args, options);
    expect(result.code, result.stderr + result.stdout).toBe(2);
    for (const pattern of patterns) if (pattern !== options) expect(result.stderr).toMatch(pattern);
    expect(result.stdout).toBe("");
    expect(this.snapshot()).toEqual(before);
    return result;
  }

  /** Options for a library call in this folder. */
  options(more = {}) {
    return {
      profile: this.exists("p.yaml") ? this.path("p.yaml") : "karmada.yaml",
      state: this.path(".certgen"),
      outDir: this.path("out"),
      ...more,
    };
  }
}
