// The options of a request by one route. They are the Kubernetes client's, mended where it differs from client-go.
import type { Agent, RequestOptions } from "node:https";
import { createSecureContext } from "node:tls";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { errno, explain, fail } from "../errors.js";
import { fileError, MIB, readText, readTextIfPresent } from "../files/read.js";
import { digest } from "../pki/digest.js";
import { digText, type Mapping } from "../yaml/read.js";
import { credentialOf, forgetCredential } from "./exec-plugin.js";
import type { Route } from "./route.js";
import { serverName } from "./server-name.js";

export interface Prepared {
  readonly options: RequestOptions & { agent: Agent };
  /** To be called on a 401, if a new credential may then help. */
  readonly forget?: (() => void) | undefined;
}

export class RouteConfig extends KubeConfig {
  /** The last certificate and key that were found to be a pair. */
  #checked = "";

  constructor(readonly route: Route) {
    super();
    this.loadFromClusterAndUser(route.cluster, route.user);
  }

  #refuse(message: string, remedy = "Fix the kubeconfig."): never {
    fail("cluster", message, remedy, `user ${this.route.user.name}`);
  }

  #checkPair({ cert, key }: RequestOptions): void {
    if (cert === undefined || this.#checked === digest([cert, key])) return;
    try {
      createSecureContext({ cert, key });
    } catch (error) {
      const fields = this.route.user.plugin ? "The certificate and key from exec" : "client-certificate and client-key";
      this.#refuse(`${fields} do not load as a pair (${errno(error) ?? "unreadable"}).`);
    }
    this.#checked = digest([cert, key]);
  }

  /** Files are read at each call, since tokens and certificates in them are short-lived. */
  async prepare(): Promise<Prepared> {
    const { cluster, user } = this.route;
    const { plugin, tokenFile } = user;
    const credential = plugin && (await credentialOf(plugin));
    const options: RequestOptions = { cert: credential?.cert, key: credential?.key };
    await super.applyToHTTPSOptions(options).catch((error: unknown) => {
      const { path } = error as NodeJS.ErrnoException;
      if (path !== undefined) throw fileError(path, "read", error);
      this.#refuse(`Its auth-provider failed: ${explain(error)}.`, "Sign in again with kubectl.");
    });
    // As in client-go, a token beside the file serves while the file has none.
    const inFile = tokenFile && (user.token ? readTextIfPresent : readText)(tokenFile, MIB)?.trim();
    const token = [inFile, credential?.token, user.token].find(Boolean) ?? inFile;
    const headers: Mapping = { ...(options.headers as Mapping), ...user.impersonation };
    if (token !== undefined) headers.Authorization = `Bearer ${token}`;
    if (token === "") this.#refuse(`Its tokenFile ${tokenFile ?? ""} is empty.`, "Put a token in it.");
    if (user.authProvider && !headers.Authorization && !options.cert)
      this.#refuse("Its auth-provider has no token that is still good.", "Sign in again with kubectl.");
    if (/[^ -~]/.test(digText(headers, "Authorization") ?? ""))
      this.#refuse("Its token has a line end in it, or another character that a header cannot carry.");
    this.#checkPair(options);
    const agent = options.agent as Agent;
    // Go trusts an intermediate that a kubeconfig names; OpenSSL has to be told to.
    const tls = { allowPartialTrustChain: true, ...serverName(cluster.tlsServerName) };
    Object.assign(agent.options, tls);
    if (cluster.proxyHeaders) Object.assign(agent, { proxyRequestOptions: { headers: cluster.proxyHeaders } });
    return {
      options: { ...options, ...tls, agent, headers: headers as RequestOptions["headers"] },
      forget: plugin && credential && (() => forgetCredential(plugin, credential)),
    };
  }

  /** For the client's port forwarding. */
  override async applyToHTTPSOptions(options: object): Promise<void> {
    Object.assign(options, (await this.prepare()).options);
  }
}
