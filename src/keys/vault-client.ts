// Calls to Vault or OpenBao. The address and the credential come from the environment, as for their own commands.
import { Agent as PlainAgent, type IncomingMessage, request as plainRequest } from "node:http";
import { Agent, request } from "node:https";
import { homedir } from "node:os";
import { join } from "node:path";
import { HttpProxyAgent, HttpsProxyAgent } from "hpagent";
import { CertgenError, errno, explain, fail } from "../errors.js";
import { MIB, readText, readTextIfPresent } from "../files/read.js";
import { readJson } from "../kube/body.js";
import { proxyFor } from "../kube/proxies.js";
import { dig, digList, digMapping, digText, type Mapping } from "../yaml/read.js";

const TIMEOUT = 30_000;
const POD_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token";

interface Reply {
  readonly status: number;
  readonly body: unknown;
}

function setting(name: string): string | undefined {
  return [process.env[`VAULT_${name}`], process.env[`BAO_${name}`]].find(Boolean);
}

function own(name: string): string | undefined {
  return [process.env[`CERTGEN_VAULT_${name}`]].find(Boolean);
}

function agentFor(address: string): PlainAgent {
  const [caFile, proxy] = [setting("CACERT"), proxyFor(address)];
  const options = { keepAlive: true, ca: caFile && readText(caFile, MIB) };
  if (address.startsWith("http:")) return proxy ? new HttpProxyAgent({ ...options, proxy }) : new PlainAgent(options);
  return proxy ? new HttpsProxyAgent({ ...options, proxy }) : new Agent(options);
}

export class VaultClient {
  readonly #address: string;
  readonly #agent: PlainAgent;
  /** From the last Kubernetes login. */
  #login: Promise<string> | undefined;

  constructor() {
    const address =
      setting("ADDR") ??
      fail("key-store", "VAULT_ADDR is not set.", "Set it to Vault's address, as https://HOST:8200.");
    if (!/^https?:\/\//.test(address) || !URL.canParse(address))
      fail("key-store", "It is not a URL.", "Write it as https://HOST:8200.", "VAULT_ADDR");
    this.#address = address.replace(/\/+$/, "");
    this.#agent = agentFor(address);
  }

  close(): void {
    this.#agent.destroy();
  }

  #fail(message: string, remedy: string): never {
    fail("key-store", message, remedy, `Vault at ${this.#address}`);
  }

  async #send(url: string, token: string | undefined, body: unknown, mayFollow = true): Promise<Reply> {
    const headers = Object.entries({
      "x-vault-token": token,
      "x-vault-namespace": setting("NAMESPACE"),
      "x-vault-request": "true",
    });
    const signal = AbortSignal.timeout(TIMEOUT);
    try {
      const reply = await new Promise<IncomingMessage>((resolve, reject) => {
        const options = {
          method: body ? "POST" : "GET",
          headers: Object.fromEntries(headers.filter(([, value]) => value)),
          agent: this.#agent,
          signal,
        };
        (url.startsWith("http:") ? plainRequest : request)(url, options, resolve)
          .on("error", reject)
          .end(JSON.stringify(body));
      });
      const [answer, { location = "" }] = [await readJson(reply, 16 * MIB), reply.headers];
      // A standby that does not forward sends us to the leader.
      const follows = mayFollow && reply.statusCode === 307 && location.startsWith(new URL(url).protocol);
      return follows ? await this.#send(location, token, body, false) : { status: reply.statusCode ?? 0, body: answer };
    } catch (error) {
      if (error instanceof CertgenError) throw error;
      const cause = signal.aborted ? `no answer in ${TIMEOUT / 1000}s` : explain(error) || errno(error);
      this.#fail(`Cannot reach it: ${cause ?? "no answer"}.`, "Check VAULT_ADDR, and for a private CA, VAULT_CACERT.");
    }
  }

  #refuse(what: string, { status, body }: Reply): never {
    const said = digList(body, "errors").join("; ").replace(/\s+/g, " ").trim().replace(/\.$/, "").slice(0, 300);
    const remedies: Record<number, string> = {
      403: "Check the token, and that its policy allows this path: see docs/how-to/vault.md.",
      404: "Check the mount, the key and VAULT_NAMESPACE. To make the mount: vault secrets enable -path=MOUNT transit",
      503: "Unseal it, or wait until it is back, and run this again.",
    };
    this.#fail(
      `Cannot ${what}: it answered ${status}${said && `, ${said}`}.`,
      remedies[status] ?? "Look at that key in Vault, and at Vault's log.",
    );
  }

  async #logIn(role: string): Promise<string> {
    const jwt = readText(own("JWT_FILE") ?? POD_TOKEN, MIB).trim();
    const reply = await this.#send(`${this.#address}/v1/auth/${own("AUTH_PATH") ?? "kubernetes"}/login`, undefined, {
      role,
      jwt,
    });
    return digText(reply.body, "auth", "client_token") ?? this.#refuse(`log in with the role ${role}`, reply);
  }

  async #token(): Promise<string> {
    const [role, file] = [own("ROLE"), own("TOKEN_FILE")];
    if (role !== undefined) {
      this.#login ??= this.#logIn(role);
      return this.#login.catch((error: unknown) => {
        this.#login = undefined;
        throw error;
      });
    }
    const token = file
      ? readText(file, MIB)
      : (setting("TOKEN") ?? readTextIfPresent(join(homedir(), ".vault-token"), MIB));
    if (token !== undefined && /^[!-~]+$/.test(token.trim())) return token.trim();
    this.#fail(
      token ? "Its token is not one word." : "There is no token for it.",
      "Set VAULT_TOKEN, or in a pod, CERTGEN_VAULT_ROLE.",
    );
  }

  /** The reply's `data`. With a body it is a POST. Undefined only if a GET finds that its mount has no such entry. */
  async call(what: string, path: string, body?: unknown): Promise<Mapping | undefined> {
    const [url, hadLogin] = [`${this.#address}/v1/${path}`, this.#login];
    let reply = await this.#send(url, await this.#token(), body);
    // The token of a login runs out under a watcher.
    if (reply.status === 403 && hadLogin) {
      if (this.#login === hadLogin) this.#login = undefined;
      reply = await this.#send(url, await this.#token(), body);
    }
    const errors = dig(reply.body, "errors");
    if (reply.status === 404 && body === undefined && Array.isArray(errors) && errors.length === 0) return undefined;
    if (reply.status >= 300 && dig(reply.body, "data", "batch_results") === undefined)
      this.#refuse(`${what} (${path})`, reply);
    return digMapping(reply.body, "data");
  }
}
