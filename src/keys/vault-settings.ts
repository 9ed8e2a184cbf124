// How to reach Vault or OpenBao, from the variables that their own commands read.
import { statSync } from "node:fs";
import { Agent as PlainAgent } from "node:http";
import { Agent } from "node:https";
import { join } from "node:path";
import { createSecureContext } from "node:tls";
import { HttpProxyAgent, HttpsProxyAgent } from "hpagent";
import { fail } from "../errors.js";
import { listFolder, MIB, readText } from "../files/read.js";
import { proxyFor, proxyUrl } from "../kube/proxies.js";
import { serverName } from "../kube/server-name.js";
import { attempt } from "../text/attempt.js";
import { DAY, parseDuration } from "../text/time.js";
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

function filesUnder(path: string): string[] {
  const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory();
  return isFolder ? listFolder(path).flatMap(({ name }) => filesUnder(join(path, name))) : [path];
}

/** The file comes first, then every file under the folder, and then the text. */
function trustedCas(): string[] | undefined {
  const name = ["CACERT", "CAPATH", "CACERT_BYTES"].find(setting);
  const value = name && setting(name);
  if (!value) return undefined;
  const texts = name === "CACERT_BYTES" ? [value] : filesUnder(value).map((file) => readText(file, MIB));
  if (!texts.some((text) => text.includes("-----BEGIN CERTIFICATE-----")))
    fail(
      "key-store",
      `${name === "CACERT_BYTES" ? "It" : value} holds no certificate.`,
      "Give Vault's CA, as PEM.",
      `VAULT_${name}`,
    );
  return texts;
}

function clientCertificate(): { cert: string; key: string } | undefined {
  const [cert, key] = ["CLIENT_CERT", "CLIENT_KEY"].map(setting).map((file) => file && readText(file, MIB));
  const where = "VAULT_CLIENT_CERT and VAULT_CLIENT_KEY";
  if (cert === undefined && key === undefined) return undefined;
  if (cert === undefined || key === undefined) fail("key-store", "Only one of them is set.", "Set both.", where);
  try {
    createSecureContext({ cert, key });
  } catch {
    const files = ["CLIENT_CERT", "CLIENT_KEY"].map(setting).join(" and ");
    fail("key-store", `${files} are not a certificate and its key, in PEM.`, "Check both files.", where);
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
  const headers = attempt((): unknown => JSON.parse(text));
  return isMapping(headers) && Object.values(headers).every((value) => typeof value === "string")
    ? (headers as Record<string, string>)
    : undefined;
}

/** Seconds, or a duration as Go writes it. Zero stands for the default. */
function timeoutOf(text: string): number | undefined {
  const [, amount, unit = "s"] = /^(\d+(?:\.\d+)?)(ms|[smh])?$/.exec(text) ?? [];
  if (amount === undefined) return parseDuration(text);
  return Math.ceil(Number(amount) * (parseDuration(`1${unit}`) ?? 1)) || TIMEOUT;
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
    timeout: Math.min(parsed("CLIENT_TIMEOUT", "seconds, or a duration such as 2m", timeoutOf) ?? TIMEOUT, DAY),
    retries:
      parsed("MAX_RETRIES", "a number", (text) => (/^\d{1,2}$/.test(text) ? Number(text) : undefined)) ?? RETRIES,
    followsRedirects: !isOn("DISABLE_REDIRECTS"),
  };
}
