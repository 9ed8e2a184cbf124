// How to reach Vault or OpenBao, from the variables that their own commands read.
import { statSync } from "node:fs";
import { Agent as PlainAgent } from "node:http";
import { Agent } from "node:https";
import { join } from "node:path";
import { createSecureContext } from "node:tls";
import { HttpProxyAgent, HttpsProxyAgent } from "hpagent";
import { errno, fail } from "../errors.js";
import { listFolder, MIB, readText } from "../files/read.js";
import { proxyFor, proxyUrl } from "../kube/proxies.js";
import { serverName } from "../kube/server-name.js";
import { parseDuration } from "../text/time.js";
import { isMapping } from "../yaml/read.js";

const TIMEOUT = 30_000;
const RETRIES = 4;

export interface VaultSettings {
  /** As it was given. */
  readonly address: string;
  /** What each path is put after. */
  readonly origin: string;
  readonly socketPath: string | undefined;
  readonly agent: PlainAgent;
  readonly headers: Readonly<Record<string, string>>;
  readonly timeout: number;
  readonly retries: number;
  readonly followsRedirects: boolean;
}

export function setting(name: string): string | undefined {
  return [process.env[`VAULT_${name}`], process.env[`BAO_${name}`]].find(Boolean);
}

function parsed<T>(name: string, form: string, parse: (text: string) => T | undefined): T | undefined {
  const text = setting(name);
  return text === undefined
    ? undefined
    : (parse(text) ?? fail("key-store", "It is not valid.", `Write ${form}.`, `VAULT_${name}`));
}

function isOn(name: string): boolean {
  return (
    parsed(name, "true or false", (text) =>
      /^(1|t|true)$/i.test(text) ? true : /^(0|f|false)$/i.test(text) ? false : undefined,
    ) === true
  );
}

/** The file comes first, then the text, and then every file under the folder. */
function trustedCas(): string | string[] | undefined {
  const [file, text, folder] = ["CACERT", "CACERT_BYTES", "CAPATH"].map(setting);
  if (file !== undefined) return readText(file, MIB);
  if (text !== undefined || folder === undefined) return text;
  const filesIn = (path: string): string[] =>
    listFolder(path).flatMap((entry) => {
      const inner = join(path, entry.name);
      return entry.isDirectory() ? filesIn(inner) : statSync(inner, { throwIfNoEntry: false })?.isFile() ? inner : [];
    });
  const files = filesIn(folder);
  if (files.length === 0)
    fail("key-store", `There is no file in ${folder}.`, "Name the folder of Vault's CAs.", "VAULT_CAPATH");
  return files.map((each) => readText(each, MIB));
}

function clientCertificate(): { cert: string; key: string } | undefined {
  const [cert, key] = ["CLIENT_CERT", "CLIENT_KEY"].map(setting).map((file) => file && readText(file, MIB));
  const where = "VAULT_CLIENT_CERT and VAULT_CLIENT_KEY";
  if (cert === undefined && key === undefined) return undefined;
  if (cert === undefined || key === undefined) fail("key-store", "Only one of them is set.", "Set both.", where);
  try {
    createSecureContext({ cert, key });
  } catch (error) {
    fail("key-store", `They do not load as a pair (${errno(error) ?? "unreadable"}).`, "Check both files.", where);
  }
  return { cert, key };
}

function agentFor(origin: string, isLocal: boolean): PlainAgent {
  const named = setting("PROXY_ADDR") ?? setting("HTTP_PROXY");
  const proxy = isLocal ? undefined : named === undefined ? proxyFor(origin) : proxyUrl(named, "VAULT_PROXY_ADDR");
  if (origin.startsWith("http:"))
    return proxy ? new HttpProxyAgent({ keepAlive: true, proxy }) : new PlainAgent({ keepAlive: true });
  const name = setting("TLS_SERVER_NAME");
  const options = {
    keepAlive: true,
    ca: trustedCas(),
    allowPartialTrustChain: true,
    rejectUnauthorized: !isOn("SKIP_VERIFY"),
    ...clientCertificate(),
    ...(name !== undefined && { servername: name, ...serverName(name) }),
  };
  return proxy ? new HttpsProxyAgent({ ...options, proxy }) : new Agent(options);
}

function extraHeaders(text: string): Record<string, string> | undefined {
  try {
    const headers: unknown = JSON.parse(text);
    return isMapping(headers) && Object.values(headers).every((value) => typeof value === "string")
      ? (headers as Record<string, string>)
      : undefined;
  } catch {
    return undefined;
  }
}

export function readVaultSettings(): VaultSettings {
  const variable = setting("AGENT_ADDR") === undefined ? "ADDR" : "AGENT_ADDR";
  const address =
    setting(variable)?.replace(/\/+$/, "") ??
    fail("key-store", "VAULT_ADDR is not set.", "Set it to Vault's address, as https://HOST:8200.");
  const socketPath = /^unix:\/\/(.+)/.exec(address)?.[1];
  if (socketPath === undefined && (!/^https?:\/\//.test(address) || !URL.canParse(address)))
    fail("key-store", "It is not a URL.", "Write it as https://HOST:8200, or unix://PATH.", `VAULT_${variable}`);
  const origin = socketPath === undefined ? address : "http://localhost";
  return {
    address,
    origin,
    socketPath,
    agent: agentFor(origin, socketPath !== undefined),
    headers: parsed("HEADERS", "a JSON object of texts", extraHeaders) ?? {},
    timeout:
      parsed("CLIENT_TIMEOUT", "seconds, or a duration such as 2m", (text) =>
        parseDuration(/^\d+$/.test(text) ? `${text}s` : text),
      ) ?? TIMEOUT,
    retries:
      parsed("MAX_RETRIES", "a number", (text) => (/^\d{1,2}$/.test(text) ? Number(text) : undefined)) ?? RETRIES,
    followsRedirects: !isOn("DISABLE_REDIRECTS"),
  };
}
