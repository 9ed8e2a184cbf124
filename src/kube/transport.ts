// One call to an apiserver: a deadline, retries with backoff, and errors that are safe to print.
import { type IncomingMessage, request as plainRequest } from "node:http";
import { type Agent, request, type RequestOptions } from "node:https";
import type { Duplex } from "node:stream";
import { type ConnectionOptions, connect as connectTls } from "node:tls";
import type { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { pause } from "../clock.js";
import { errno } from "../errors.js";
import { MIB, readText } from "../files/read.js";
import { type Certificate, readCertificates } from "../pki/certificate.js";
import { digest } from "../pki/digest.js";
import { digList, digText } from "../yaml/read.js";
import { ApiError } from "./errors.js";

const MAX_RETRIES = 5;
const MAX_REPLY_BYTES = 256 * MIB;
/** Tokens in files and from plugins are short-lived, so credentials are read again this often. */
const CREDENTIAL_AGE = 60_000;
const PASSING_FAULTS = ["ECONNRESET", "ECONNREFUSED", "EPIPE", "EAI_AGAIN"];

export interface Call {
  readonly method: string;
  readonly path: string;
  /** As RBAC would name it: "list secrets in namespace shop". */
  readonly action: string;
  readonly body?: unknown;
  readonly headers?: Record<string, string> | undefined;
  /** A server's error is the answer, and is not tried again. */
  readonly once?: boolean;
}

/** Closes idle connections now, and the others as their calls end. A proxy would keep them open for ever. */
function closeWhenIdle(agent: Agent): void {
  Object.assign(agent, { keepAlive: false });
  for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
}

/** Opens what TLS is then spoken over, in place of a connection to the server's address. */
export type Connect = () => Promise<Duplex>;

/** No connection is kept, since one to a pod that has gone would hang the next call. */
function leadThrough(agent: Agent, connect: Connect): void {
  const createConnection = (options: ConnectionOptions, done: (error: unknown, socket?: Duplex) => void): void =>
    void connect().then(
      (socket) =>
        done(
          null,
          connectTls({ ...options, socket }).on("close", () => socket.destroy()),
        ),
      done,
    );
  Object.assign(agent, { keepAlive: false, createConnection });
}

export class Transport {
  readonly server: string;
  connect: Connect | undefined;
  #credentials: { options: Promise<RequestOptions>; at: number } | undefined;
  /** Its connections are kept for as long as the certificates behind them stay the same. */
  #pool: { agent: Agent; identity: string } | undefined;

  constructor(
    readonly cluster: string,
    readonly config: KubeConfig,
    readonly timeout = 15_000,
    /** Throws if this process may no longer write. */
    private readonly beforeWrite?: () => void,
  ) {
    this.server = (config.getCurrentCluster()?.server ?? "").replace(/\/$/, "");
  }

  /** The CAs that we check the server with, and the certificate that we show it. */
  ownCertificates(): { roots: Certificate[]; client: Certificate | undefined } {
    const read = (file: string | undefined, data = ""): Certificate[] =>
      readCertificates(file ? readText(file, MIB) : Buffer.from(data, "base64").toString()) ?? [];
    const [server, user] = [this.config.getCurrentCluster(), this.config.getCurrentUser()];
    return { roots: read(server?.caFile, server?.caData), client: read(user?.certFile, user?.certData)[0] };
  }

  async #load(): Promise<RequestOptions> {
    const options: RequestOptions = {};
    await this.config.applyToHTTPSOptions(options);
    const identity = digest([options.ca, options.cert, options.key]);
    if (this.#pool?.identity !== identity) {
      if (this.#pool) closeWhenIdle(this.#pool.agent);
      const agent = Object.assign(options.agent as Agent, { keepAlive: true });
      // Go trusts an intermediate that a kubeconfig names; OpenSSL has to be told to.
      Object.assign(agent.options, { allowPartialTrustChain: true });
      if (this.connect) leadThrough(agent, () => (this.connect as Connect)());
      this.#pool = { agent, identity };
    }
    return { ...options, agent: this.#pool.agent };
  }

  /** Gives up its connections. A later call makes new ones. */
  release(): void {
    if (this.#pool) closeWhenIdle(this.#pool.agent);
    [this.#pool, this.#credentials] = [undefined, undefined];
  }

  /** Resolves when the headers have come. */
  async open({ method, path, body, headers }: Call, signal: AbortSignal): Promise<IncomingMessage> {
    if (this.#credentials === undefined || Date.now() - this.#credentials.at > CREDENTIAL_AGE)
      this.#credentials = { options: this.#load(), at: Date.now() };
    const { options: loading } = this.#credentials;
    return new Promise((resolve, reject) => {
      signal.addEventListener("abort", () => reject(new Error("aborted")), { once: true });
      loading
        .then((options) => {
          const payload = Buffer.from(body === undefined ? "" : JSON.stringify(body));
          // Node gives a DELETE no length of its own, and the server would then ignore its preconditions.
          const own = {
            "content-length": String(payload.length),
            accept: "application/json",
            "content-type": "application/json",
            "user-agent": "certgen",
            ...headers,
          };
          const send = this.server.startsWith("http:") ? plainRequest : request;
          send(
            this.server + path,
            { ...options, method, signal, headers: Object.assign(own, options.headers) },
            resolve,
          )
            .on("error", reject)
            .end(payload);
        })
        .catch(reject);
    });
  }

  async send(call: Call): Promise<unknown> {
    for (let retry = 0; ; retry++) {
      if (call.method !== "GET") this.beforeWrite?.();
      const deadline = new AbortController();
      const timer = setTimeout(() => deadline.abort(), this.timeout);
      let delay = 200 * 2 ** retry * (0.5 + Math.random());
      try {
        const reply = await this.open(call, deadline.signal);
        const [status, body] = [reply.statusCode ?? 0, await readJson(reply)];
        if (status < 300 && body !== undefined) return body;
        if (call.once || retry >= MAX_RETRIES || (status !== 429 && status < 500))
          throw this.refusal(call, status, body);
        delay = Math.max(delay, Math.min(Number(reply.headers["retry-after"]) || 0, 30) * 1000);
      } catch (error) {
        if (error instanceof ApiError) throw error;
        this.#credentials = undefined;
        if (retry >= 2 || !PASSING_FAULTS.includes(errno(error) ?? "") || deadline.signal.aborted)
          throw this.silence(error, deadline.signal.aborted);
      } finally {
        clearTimeout(timer);
      }
      await pause(delay);
    }
  }

  silence(error: unknown, timedOut: boolean): ApiError {
    // A credential plugin's unparsable output may be a token.
    const detail =
      error instanceof SyntaxError
        ? "the credential plugin gave no JSON"
        : (error as Error).message.trim() || errno(error);
    const cause = timedOut ? `no answer in ${this.timeout / 1000}s` : (detail ?? "no answer");
    return new ApiError(
      0,
      this.cluster,
      `Cannot reach ${this.server}: ${cause}.`,
      "Check the address, the network and the kubeconfig's CA.",
    );
  }

  refusal({ action }: Call, status: number, body: unknown): ApiError {
    const error = (message: string, remedy: string): ApiError => new ApiError(status, this.cluster, message, remedy);
    // The server can echo the object that it refused, so of a Secret only the names of the fields are kept.
    const fields = digList(body, "details", "causes").map((cause) => digText(cause, "field")?.slice(0, 80));
    const said =
      / secrets\b/.test(action) && status !== 403
        ? [digText(body, "reason"), ...fields].filter(Boolean).join(" ")
        : (digText(body, "message") ?? "").replace(/[\w+/=]{60,}/g, "…").slice(0, 400);
    if (status < 300)
      return error(`${this.server} did not answer as a Kubernetes API.`, "Check the kubeconfig's server.");
    if (status === 401) {
      this.#credentials = undefined;
      return error(
        "The server did not accept our credentials.",
        "Check the kubeconfig's user: it may have expired, or be from another CA.",
      );
    }
    if (status === 403) return error(`Forbidden to ${action}: ${said}.`, "Grant that verb on that resource.");
    if (status === 409) return error(`Cannot ${action}: someone else changed it meanwhile.`, "Run it again.");
    return error(
      `Cannot ${action}: the server answered ${status} ${said}.`,
      status >= 429 ? "Try again when the server is well." : "Check the object.",
    );
  }
}

export async function readJson(reply: IncomingMessage, limit = MAX_REPLY_BYTES): Promise<unknown> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of reply as AsyncIterable<Buffer>) {
    if ((size += chunk.length) > limit) throw new RangeError("the reply is too large");
    chunks.push(chunk);
  }
  try {
    return JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    return undefined;
  }
}
