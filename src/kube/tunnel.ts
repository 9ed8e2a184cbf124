// Connections to a pod through the apiserver's port forwarding, since pods' addresses are rarely in our reach.
import { Duplex, PassThrough } from "node:stream";
import { PortForward } from "@kubernetes/client-node/dist/portforward.js";
import { pause } from "../clock.js";
import type { Api } from "./api.js";
import type { KubeObject } from "./objects.js";

const TIMEOUT = 5000;

interface Socket {
  terminate(): void;
  on(event: "close", listener: () => void): void;
}

/** Undefined if the way there is closed, which says nothing of the pod. */
export async function openTunnel(
  { transport }: Api,
  { metadata }: KubeObject,
  port: number,
): Promise<Duplex | undefined> {
  const [readable, writable, opened] = [new PassThrough(), new PassThrough(), new AbortController()];
  const opening = new PortForward(transport.config)
    .portForward(metadata.namespace ?? "", metadata.name, [port], readable, null, writable)
    .then(
      (socket) => socket as Socket,
      () => undefined,
    );
  const socket = await Promise.race([opening, pause(TIMEOUT, opened.signal)]);
  opened.abort();
  if (!socket) {
    void opening.then((late) => late?.terminate());
    return undefined;
  }
  socket.on("close", () => readable.end());
  return Duplex.from({ readable, writable })
    .on("error", () => undefined)
    .on("close", () => socket.terminate());
}
