// Calls to Vault or OpenBao, and the token that they carry.
import { type IncomingMessage, request as plainRequest } from "node:http";
import { request } from "node:https";
import { homedir } from "node:os";
import { join } from "node:path";
import { pause } from "../clock.js";
import { CertgenError, errno, explain, fail } from "../errors.js";
import { MIB, readText, readTextIfPresent } from "../files/read.js";
import { readJson } from "../kube/body.js";
import { DAY, span } from "../text/time.js";
import { dig, digList, digMapping, digText, type Mapping } from "../yaml/read.js";
import { readVaultSettings, setting } from "./vault-settings.js";

const POD_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token";
/** A standby that has not caught up, a rate limit, and a node or a balancer with no leader behind it. */
const PASSING = [412, 429, 502, 503, 504];

interface Reply {
  readonly status: number;
  readonly body: unknown;
  readonly retryAfter?: number;
}

function own(name: string): string | undefined {
  return [process.env[`CERTGEN_VAULT_${name}`]].find(Boolean);
}

export class VaultClient {
  readonly #settings = readVaultSettings();
  readonly #closed = new AbortController();
  /** From the last Kubernetes login. */
  #login: Promise<string> | undefined;
  /** The state of Vault after our last write. A standby answers 412 until it has caught up with that. */
  #index: string | undefined;
  #renewal: { token: string; due: number; warning: string | undefined } | undefined;

  close(): void {
    this.#closed.abort();
    this.#settings.agent.destroy();
  }

  #fail(message: string, remedy: string): never {
    fail("key-store", message, remedy, `Vault at ${this.#settings.address}`);
  }

  async #sendOnce(url: string, token: string | undefined, body: unknown, mayFollow: boolean): Promise<Reply> {
    const { agent, socketPath, timeout } = this.#settings;
    const headers = Object.entries({
      ...this.#settings.headers,
      "x-vault-token": token,
      "x-vault-namespace": setting("NAMESPACE"),
      "x-vault-index": this.#index,
      "x-vault-request": "true",
    });
    const signal = AbortSignal.timeout(timeout);
    try {
      const reply = await new Promise<IncomingMessage>((resolve, reject) => {
        const options = {
          method: body ? "POST" : "GET",
          headers: Object.fromEntries(headers.filter(([, value]) => value)),
          agent,
          socketPath,
          signal,
        };
        (url.startsWith("http:") ? plainRequest : request)(url, options, resolve)
          .on("error", reject)
          .end(JSON.stringify(body));
      });
      const answer = await readJson(reply, 16 * MIB);
      const { location = "", "retry-after": retryAfter } = reply.headers;
      this.#index = digText(reply.headers, "x-vault-index") ?? this.#index;
      // A standby that does not forward sends us to the leader.
      if (mayFollow && reply.statusCode === 307 && location.startsWith(new URL(url).protocol))
        return await this.#sendOnce(location, token, body, false);
      return { status: reply.statusCode ?? 0, body: answer, retryAfter: Number(retryAfter) || 0 };
    } catch (error) {
      if (error instanceof CertgenError) throw error;
      const cause = signal.aborted ? `no answer in ${timeout / 1000}s` : explain(error).trim() || errno(error);
      this.#fail(
        `Cannot reach it: ${cause ?? "no answer"}.`,
        "Check that vault status works with the same variables: the address and any proxy, VAULT_CACERT for a private CA, and any client certificate.",
      );
    }
  }

  /** Every call of ours can be repeated without harm. */
  async #send(path: string, token: string | undefined, body: unknown): Promise<Reply> {
    const { origin, retries, followsRedirects } = this.#settings;
    const { signal } = this.#closed;
    for (let retry = 0; ; retry++) {
      const reply = await this.#sendOnce(`${origin}/v1/${path}`, token, body, followsRedirects);
      if (!PASSING.includes(reply.status) || retry >= retries) return reply;
      await pause(Math.min(Math.max(250 * 2 ** retry, (reply.retryAfter ?? 0) * 1000), 30_000), signal);
      if (signal.aborted) return reply;
    }
  }

  #refuse(what: string, { status, body }: Reply): never {
    const said = digList(body, "errors").join("; ").replace(/\s+/g, " ").trim().replace(/\.$/, "").slice(0, 300);
    const remedies: Record<number, string> = {
      400: "Check that its address begins with https:// if it speaks TLS, and look at that key in Vault.",
      403: "Check the token, and that its policy allows this path: see docs/how-to/vault.md.",
      404: "Check the mount, the key and VAULT_NAMESPACE. To make a mount for keys: vault secrets enable -path=MOUNT transit",
      429: "Wait for its rate limit, and run this again.",
      503: "Unseal it, or wait until it is back, and run this again.",
    };
    this.#fail(
      `Cannot ${what}: it answered ${status}${said && `, ${said}`}.`,
      remedies[status] ?? "Look at that key in Vault, and at Vault's log.",
    );
  }

  async #logIn(role: string): Promise<string> {
    const jwt = readText(own("JWT_FILE") ?? POD_TOKEN, MIB).trim();
    const reply = await this.#send(`auth/${own("AUTH_PATH") ?? "kubernetes"}/login`, undefined, { role, jwt });
    return digText(reply.body, "auth", "client_token") ?? this.#refuse(`log in with the role ${role}`, reply);
  }

  /** Undefined if there is none. Vault's agent or proxy may then add its own. */
  #givenToken(): string | undefined {
    const file = own("TOKEN_FILE");
    const text = file
      ? readText(file, MIB)
      : (setting("TOKEN") ?? readTextIfPresent(join(homedir(), ".vault-token"), MIB));
    if (!text?.trim()) return undefined;
    if (/^[!-~]+$/.test(text.trim())) return text.trim();
    this.#fail("Its token is not one word.", "Check VAULT_TOKEN, or the token's file.");
  }

  async #token(): Promise<string | undefined> {
    const role = own("ROLE");
    if (role === undefined) return this.#givenToken();
    this.#login ??= this.#logIn(role);
    return this.#login.catch((error: unknown) => {
      this.#login = undefined;
      throw error;
    });
  }

  /**
   * Renews the token that we were given, daily or at half of its life. Gives a warning if Vault
   * will not keep it alive. A login needs none of this, since it can be repeated.
   */
  async renewToken(now: number): Promise<string | undefined> {
    const token = own("ROLE") === undefined ? this.#givenToken() : undefined;
    if (token === undefined) return undefined;
    if (token === this.#renewal?.token && now < this.#renewal.due) return this.#renewal.warning;
    const renewed = await this.#send("auth/token/renew-self", token, {});
    if (renewed.status >= 404) this.#refuse("renew the token", renewed);
    const isRenewed = renewed.status === 200;
    const looked = isRenewed ? renewed : await this.#send("auth/token/lookup-self", token, undefined);
    const life = 1000 * Number(dig(looked.body, ...(isRenewed ? ["auth", "lease_duration"] : ["data", "ttl"])) ?? 0);
    const isCapped = digList(renewed.body, "warnings").some((each) => String(each).includes("max_ttl"));
    const warning =
      looked.status !== 200
        ? "Vault neither renews its token nor says when that ends. It has expired, or lacks the policy named default."
        : life > 0 && (isCapped || !isRenewed)
          ? `Vault's token ends in ${span(life)}, and no renewal takes it further. Make one with -period: see docs/how-to/vault.md.`
          : undefined;
    // A token that never ends has no life to halve.
    this.#renewal = { token, warning, due: now + Math.min(life / 2 || DAY, DAY) };
    return warning;
  }

  /** The reply's `data`. With a body it is a POST. Undefined only if a GET finds that its mount has no such entry. */
  async call(what: string, path: string, body?: unknown): Promise<Mapping | undefined> {
    const hadLogin = this.#login;
    const token = await this.#token();
    let reply = await this.#send(path, token, body);
    // The token of a login runs out under a watcher.
    if (reply.status === 403 && hadLogin) {
      if (this.#login === hadLogin) this.#login = undefined;
      reply = await this.#send(path, await this.#token(), body);
    }
    if (token === undefined && [400, 403].includes(reply.status))
      this.#fail(
        "There is no token for it.",
        own("TOKEN_FILE")
          ? `${own("TOKEN_FILE") ?? ""} is empty.`
          : "Set VAULT_TOKEN, or in a pod, CERTGEN_VAULT_ROLE.",
      );
    const errors = dig(reply.body, "errors");
    if (reply.status === 404 && body === undefined && Array.isArray(errors) && errors.length === 0) return undefined;
    if (reply.status >= 300 && dig(reply.body, "data", "batch_results") === undefined)
      this.#refuse(`${what} (${path})`, reply);
    // A run that signs keeps its token alive too. That this fails must not fail the run.
    await this.renewToken(Date.now()).catch(() => undefined);
    return digMapping(reply.body, "data");
  }
}
