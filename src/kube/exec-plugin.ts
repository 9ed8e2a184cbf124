// Credential plugins, run as client-go runs them. The Kubernetes client gives a plugin neither its input nor the terminal.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { isatty } from "node:tty";
import { CertgenError, errno, explain, fail } from "../errors.js";
import { MIB } from "../files/read.js";
import { attempt } from "../text/attempt.js";
import { MINUTE, span } from "../text/time.js";
import { parseData } from "../yaml/manifests.js";
import { digMapping, digText, type Mapping } from "../yaml/read.js";

export interface ExecPlugin {
  readonly where: string;
  readonly apiVersion: string;
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly installHint: string | undefined;
  readonly interactiveMode: "Never" | "IfAvailable" | "Always";
  /** What it is told of the cluster, if it asks for that. */
  readonly cluster: Mapping | undefined;
}

export interface Credential {
  readonly token: string | undefined;
  readonly cert: string | undefined;
  readonly key: string | undefined;
  readonly expires: number;
}

/** Long enough for a person to sign in. It is there so that a watcher outlives a plugin that hangs. */
const PATIENCE = 10 * MINUTE;

/** By plugin, so that one sign-in serves every cluster that uses it. */
const held = new Map<string, { readonly coming: Promise<Credential>; credential?: Credential }>();
/** Two plugins must not ask at one terminal at once. */
let terminal: Promise<unknown> = Promise.resolve();

/** A plugin that still waits for a person ends with us. */
const running = new Set<() => void>();
process.once("exit", () => running.forEach((stop) => stop()));

const identityOf = (plugin: ExecPlugin): string => JSON.stringify({ ...plugin, where: undefined });

async function outputOf(plugin: ExecPlugin, interactive: boolean): Promise<string> {
  const { where, apiVersion, command, args, env, installHint, cluster } = plugin;
  const info = { apiVersion, kind: "ExecCredential", spec: { cluster, interactive } };
  if (JSON.stringify([command, args, env]).includes("\\u0000"))
    fail("cluster", "It holds a NUL character.", "Fix the kubeconfig.", where);
  const child = spawn(command, args, {
    env: { ...process.env, ...env, KUBERNETES_EXEC_INFO: JSON.stringify(info) },
    stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
  });
  const stop = (): void => void child.kill("SIGKILL");
  const timer = setTimeout(stop, PATIENCE);
  running.add(stop);
  let output = "";
  child.stdout
    .setEncoding("utf8")
    .on("data", (chunk: string) => (output += chunk).length > MIB && child.stdout.destroy());
  try {
    const [code] = (await once(child, "close")) as [number | null];
    if (code === 0) return output;
    const outcome = child.killed
      ? `gave no credential in ${span(PATIENCE)}`
      : `failed with ${code === null ? "a signal" : `exit code ${code}`}`;
    fail("cluster", `${command} ${outcome}.`, "See what it printed, and sign in again.", where);
  } catch (error) {
    if (error instanceof CertgenError) throw error;
    const cause = errno(error) === "ENOENT" ? "it was not found" : explain(error);
    fail("cluster", `Cannot run ${command}: ${cause}.`, installHint ?? "Install it, or correct exec.command.", where);
  } finally {
    clearTimeout(timer);
    running.delete(stop);
  }
}

/** The output is never quoted: it may be a token. */
function readCredential(output: string, { command, where }: ExecPlugin): Credential {
  const refuse = (what: string): never =>
    fail("cluster", `${command} printed ${what}.`, "A plugin must print an ExecCredential with a status.", where);
  const status = attempt(() => digMapping(parseData(output, command)[0], "status")) ?? refuse("no JSON");
  const [token, cert, key, end] = ["token", "clientCertificateData", "clientKeyData", "expirationTimestamp"].map(
    (field) => [digText(status, field)].find(Boolean),
  );
  if (Boolean(cert) !== Boolean(key)) refuse("only one of clientCertificateData and clientKeyData");
  if (!token && !cert) refuse("neither a token nor a certificate");
  const expires = end === undefined ? Infinity : Date.parse(end);
  return Number.isNaN(expires) ? refuse("an expirationTimestamp that is no date") : { token, cert, key, expires };
}

async function run(plugin: ExecPlugin): Promise<Credential> {
  const interactive = plugin.interactiveMode !== "Never" && isatty(0);
  if (plugin.interactiveMode === "Always" && !interactive)
    fail(
      "cluster",
      "Its interactiveMode is Always, and stdin is no terminal.",
      "Run this at a terminal.",
      plugin.where,
    );
  const output = interactive ? terminal.then(() => outputOf(plugin, true)) : outputOf(plugin, false);
  if (interactive) terminal = output.catch(() => undefined);
  return readCredential(await output, plugin);
}

/** Runs the plugin only if it has no credential that is still good. */
export function credentialOf(plugin: ExecPlugin): Promise<Credential> {
  const identity = identityOf(plugin);
  const known = held.get(identity);
  if (known && (known.credential?.expires ?? Infinity) > Date.now()) return known.coming;
  const entry: NonNullable<typeof known> = { coming: run(plugin) };
  held.set(identity, entry);
  entry.coming.then(
    (credential) => (entry.credential = credential),
    () => held.delete(identity),
  );
  return entry.coming;
}

/** After a 401. One that has been replaced meanwhile stays. */
export function forgetCredential(plugin: ExecPlugin, refused: Credential): void {
  if (held.get(identityOf(plugin))?.credential === refused) held.delete(identityOf(plugin));
}
