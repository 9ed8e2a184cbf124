// One HTTPS request to a pod.
import { request } from "node:https";
import { connect, type TLSSocket } from "node:tls";
import { pause } from "../clock.js";
import { sha256 } from "../pki/digest.js";
import type { Api } from "./api.js";
import type { KubeObject } from "./objects.js";
import { openTunnel } from "./tunnel.js";

const TIMEOUT = 5000;

export interface PodCall {
  readonly pod: KubeObject;
  readonly port: number;
  readonly path: string;
  readonly client?: { readonly cert?: string | undefined; readonly key?: string | undefined } | undefined;
}

export interface PodReply {
  readonly status: number;
  /** Of the certificate that the pod showed. It is reported and not judged: nothing secret is sent. */
  readonly fingerprint: string;
}

function ask(socket: TLSSocket, path: string): Promise<PodReply | "silent"> {
  return new Promise((resolve) => {
    request({ createConnection: () => socket, path }, ({ statusCode = 0 }) =>
      resolve({ status: statusCode, fingerprint: sha256(socket.getPeerCertificate().raw) }),
    )
      .on("error", () => resolve("silent"))
      .end();
  });
}

/** `silent`: nothing in the pod answered. `blind`: the way to it is closed, which says nothing of the pod. */
export async function callPod(api: Api, { pod, port, path, client }: PodCall): Promise<PodReply | "silent" | "blind"> {
  const tunnel = await openTunnel(api, pod, port);
  if (tunnel === undefined) return "blind";
  const done = new AbortController();
  const socket = connect({
    socket: tunnel,
    servername: "localhost",
    rejectUnauthorized: false,
    cert: client?.cert,
    key: client?.key,
  }).on("error", () => undefined);
  try {
    return (await Promise.race([ask(socket, path), pause(TIMEOUT, done.signal)])) ?? "silent";
  } finally {
    done.abort();
    socket.destroy();
    tunnel.destroy();
  }
}
