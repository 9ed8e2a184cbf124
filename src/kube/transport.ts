// One call to an apiserver: a deadline, retries with backoff, and errors that are safe to print.
import { type IncomingMessage, request as plainRequest } from "node:http";
import { type Agent, request } from "node:https";
import type { Duplex } from "node:stream";
import { connect as connectTls, type ConnectionOptions } from "node:tls";
import { pause } from "../clock.js";
import { CertgenError, errno, withoutUserInfo } from "../errors.js";
import { MIB, readText } from "../files/read.js";
import { type Certificate, readCertificates } from "../pki/certificate.js";
import { digest } from "../pki/digest.js";
import { digList, digText } from "../yaml/read.js";
import { readJson } from "./body.js";
import { type Prepared, RouteConfig } from "./credentials.js";
import { ApiError, NO_CREDENTIAL } from "./errors.js";
import type { Route } from "./route.js";

const MAX_RETRIES = 5;
const MAX_REPLY_BYTES = 256 * MIB;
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
          connectTls({ ...options, socket })
            // A request that gave up before it had this connection no longer listens to it.
            .on("error", () => undefined)
            .on("close", () => socket.destroy()),
        ),
      done,
    );
  Object.assign(agent, { keepAlive: false, createConnection });
}

export class Transport {
  /** Safe to print. */
  readonly server: string;
  readonly config: RouteConfig;
  connect: Connect | undefined;
  /** Its connections are kept for as long as the certificates behind them stay the same. */
  #pool: { agent: Agent; identity: string } | undefined;

  constructor(
    readonly cluster: string,
    route: Route,
    readonly timeout = 15_000,
    /** Throws if this process may no longer write. */
    private readonly beforeWrite?: () => void,
  ) {
    this.config = new RouteConfig(route);
    this.server = withoutUserInfo(route.cluster.server).replace(/\/$/, "");
  }

  /** The CAs that we check the server with, and the certificate that we show it. */
  ownCertificates(): { roots: Certificate[]; client: Certificate | undefined } {
    const read = (file: string | undefined, data = ""): Certificate[] =>
      readCertificates(file ? readText(file, MIB) : Buffer.from(data, "base64").toString()) ?? [];
    const { cluster, user } = this.config.route;
    return { roots: read(cluster.caFile, cluster.caData), client: read(user.certFile, user.certData)[0] };
  }

  /** It has no deadline, since a person may be signing in. */
  async #prepare(): Promise<Prepared> {
    const { options, forget } = await this.config.prepare().catch((error: unknown) => {
      throw error instanceof CertgenError
        ? new ApiError(NO_CREDENTIAL, this.cluster, error.message, error.remedy)
        : error;
    });
    const identity = digest([options.ca, options.cert, options.key].map(String));
    if (this.#pool?.identity !== identity) {
      if (this.#pool) closeWhenIdle(this.#pool.agent);
      const agent = Object.assign(options.agent, { keepAlive: true });
      if (this.connect) leadThrough(agent, () => (this.connect as Connect)());
      this.#pool = { agent, identity };
    }
    return { options: { ...options, agent: this.#pool.agent }, forget };
  }

  /** Gives up its connections. A later call makes new ones. */
  release(): void {
    if (this.#pool) closeWhenIdle(this.#pool.agent);
    this.#pool = undefined;
  }

  #request(
    { method, path, body, headers }: Call,
    { options, forget }: Prepared,
    signal: AbortSignal,
  ): Promise<IncomingMessage> {
    const payload = Buffer.from(body === undefined ? "" : JSON.stringify(body));
    // Node gives a DELETE no length of its own, and the server would then ignore its preconditions.
    const own = {
      "content-length": String(payload.length),
      accept: "application/json",
      "content-type": "application/json",
      "user-agent": "certgen",
      ...headers,
    };
    const url = this.config.route.cluster.server.replace(/\/$/, "") + path;
    return new Promise((resolve, reject) => {
      // A request that still waits for its connection does not notice the signal.
      signal.addEventListener("abort", () => reject(new Error("aborted")), { once: true });
      const send = url.startsWith("http:") ? plainRequest : request;
      send(url, { ...options, method, signal, headers: Object.assign(own, options.headers) }, (reply) => {
        if (reply.statusCode === 401) forget?.();
        resolve(reply);
      })
        .on("error", reject)
        .end(payload);
    });
  }

  /** Resolves when the headers have come. */
  async open(call: Call, signal: AbortSignal): Promise<IncomingMessage> {
    return this.#request(call, await this.#prepare(), signal);
  }

  /** One attempt at a GET, for its status or its connection. No status makes it throw. */
  probe(target: Pick<Call, "path" | "action">): Promise<IncomingMessage> {
    return this.open({ ...target, method: "GET" }, AbortSignal.timeout(this.timeout)).catch((error: unknown) => {
      throw this.silence(error, false);
    });
  }

  async send(given: Call): Promise<unknown> {
    const asksForGzip = given.method === "GET" && !this.config.route.cluster.plain;
    const call = asksForGzip ? { ...given, headers: { ...given.headers, "accept-encoding": "gzip" } } : given;
    let mayHaveLanded = false;
    for (let retry = 0; ; retry++) {
      const prepared = await this.#prepare();
      if (call.method !== "GET") this.beforeWrite?.();
      const deadline = new AbortController();
      const timer = setTimeout(() => deadline.abort(), this.timeout);
      let delay = 200 * 2 ** retry * (0.5 + Math.random());
      try {
        const reply = await this.#request(call, prepared, deadline.signal);
        // A large reply may take its time, for as long as it keeps coming.
        const [status, body] = [reply.statusCode ?? 0, await readJson(reply, MAX_REPLY_BYTES, () => timer.refresh())];
        if (status < 300 && body !== undefined) return body;
        const isPassing = status === 401 ? retry === 0 && prepared.forget : status === 429 || status >= 500;
        if (call.once || retry >= MAX_RETRIES || !isPassing)
          throw Object.assign(this.refusal(call, status, body), { mayHaveLanded });
        mayHaveLanded ||= status >= 500;
        delay = Math.max(delay, Math.min(Number(reply.headers["retry-after"]) || 0, 30) * 1000);
      } catch (error) {
        if (error instanceof ApiError) throw error;
        if (retry >= 2 || !PASSING_FAULTS.includes(errno(error) ?? "") || deadline.signal.aborted)
          throw this.silence(error, deadline.signal.aborted);
        mayHaveLanded = true;
      } finally {
        clearTimeout(timer);
      }
      await pause(delay);
    }
  }

  silence(error: unknown, timedOut: boolean): ApiError {
    if (error instanceof ApiError) return error;
    const cause = timedOut
      ? `no answer in ${this.timeout / 1000}s`
      : (error as Error).message.trim() || (errno(error) ?? "no answer");
    const { proxyUrl } = this.config.route.cluster;
    return new ApiError(
      0,
      this.cluster,
      `Cannot reach ${this.server}${proxyUrl ? ` through the proxy ${withoutUserInfo(proxyUrl)}` : ""}: ${cause}.`,
      `Check the address, the network and the kubeconfig's CA.${proxyUrl ? " The proxy comes from proxy-url, or else from HTTPS_PROXY and NO_PROXY." : ""}`,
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
    if (status === 401)
      return error(
        "The server did not accept our credentials.",
        "Check the kubeconfig's user: it may have expired, or be from another CA.",
      );
    if (status === 403 && said.includes('User "system:anonymous"'))
      return error(
        `Cannot ${action}: the server took the request as anonymous.`,
        "Give the kubeconfig's user a client-certificate, token or exec. An apiserver passes over username and password, and a certificate from another CA.",
      );
    if (status === 400 && body === undefined && this.server.startsWith("http:"))
      return error(
        `${this.server} answered 400, as a server does that expects TLS.`,
        "Begin the kubeconfig's server with https://.",
      );
    if (status === 403) return error(`Forbidden to ${action}: ${said}.`, "Grant that verb on that resource.");
    if (status === 409) return error(`Cannot ${action}: someone else changed it meanwhile.`, "Run it again.");
    return error(
      `Cannot ${action}: the server answered ${status} ${said}.`,
      status >= 429 ? "Try again when the server is well." : "Check the object.",
    );
  }
}
