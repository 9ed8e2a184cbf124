// One HTTPS request to a pod, through the apiserver's port forwarding, since pods' addresses are rarely in our reach.
import { request } from "node:https";
import { Duplex, PassThrough } from "node:stream";
import { connect, type TLSSocket } from "node:tls";
import { PortForward } from "@kubernetes/client-node/dist/portforward.js";
import { pause } from "../clock.js";
import { sha256 } from "../pki/digest.js";
import type { Api } from "./api.js";
import type { KubeObject } from "./objects.js";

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
export async function callPod(
  { transport }: Api,
  { pod: { metadata }, port, path, client }: PodCall,
): Promise<PodReply | "silent" | "blind"> {
  const [readable, writable, done] = [new PassThrough(), new PassThrough(), new AbortController()];
  const late = pause(TIMEOUT, done.signal);
  const opening = new PortForward(transport.config)
    .portForward(metadata.namespace ?? "", metadata.name, [port], readable, null, writable)
    .then(
      (tunnel) => tunnel as { terminate(): void; on(event: "close", listener: () => void): void },
      () => undefined,
    );
  void late.then(async () => (await opening)?.terminate());
  try {
    const tunnel = await Promise.race([opening, late]);
    if (!tunnel) return "blind";
    tunnel.on("close", () => readable.end());
    const socket = connect({
      socket: Duplex.from({ readable, writable }).on("error", () => undefined),
      servername: "localhost",
      rejectUnauthorized: false,
      cert: client?.cert,
      key: client?.key,
    });
    const reply = await Promise.race([ask(socket, path), late]);
    socket.destroy();
    return reply ?? "silent";
  } finally {
    done.abort();
  }
}
