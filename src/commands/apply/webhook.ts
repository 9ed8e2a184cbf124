// The webhook that rewires workloads, for hosts with no MutatingAdmissionPolicy. A standby serves it too. Its certificate
// comes from state and not from a mounted Secret, so its pod can start before anything else is in place.
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer } from "node:https";
import { createServer as createListener, type Socket } from "node:net";
import { explain, fail } from "../../errors.js";
import { MIB } from "../../files/read.js";
import { readJson } from "../../kube/body.js";
import { Install } from "../../pipeline/install.js";
import type { Settings } from "../../pipeline/settings.js";
import type { Snapshot } from "../../plan/facts.js";
import { MINUTE } from "../../text/time.js";
import { answerReview } from "../../workloads/rewiring/admission-review.js";
import { dig } from "../../yaml/read.js";
import { listenOn } from "./listen.js";

/** State is read again for each connection, since a rotation does not wait for us, but no more often than this. */
const FRESH_FOR = 1000;
/** Twice the largest object that Kubernetes stores, for the new one and the old. */
const MAX_REVIEW_BYTES = 8 * MIB;

/** Gives the function that stops it. */
export async function serveWebhook(settings: Settings, address: string): Promise<() => void> {
  let latest: { at: number; snapshot: Promise<Snapshot> } | undefined;
  const read = (): Promise<Snapshot> => {
    if (latest === undefined || performance.now() - latest.at > FRESH_FOR)
      latest = { at: performance.now(), snapshot: Install.open(settings).then((install) => install.read()) };
    return latest.snapshot;
  };
  const answer = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const review = await readJson(request, MAX_REVIEW_BYTES);
    if (dig(review, "request", "uid") === undefined) response.writeHead(400).end("This is no AdmissionReview.\n");
    else
      response
        .writeHead(200, { "content-type": "application/json" })
        .end(JSON.stringify(answerReview((await read()).spec, review)));
  };
  const refusing = (stream: Socket | ServerResponse) => (error: unknown) => {
    settings.log.warn(`The webhook could not answer. ${explain(error)}`);
    stream.destroy();
  };
  const server = createServer((request, response) => void answer(request, response).catch(refusing(response)));
  const accept = async (socket: Socket): Promise<void> => {
    const { spec, before } = await read();
    const { cert, key } = before?.certificates.get(spec.rewiring.webhook?.component ?? "") ?? {};
    if (spec.rewiring.by !== "webhook" || !cert || !key)
      fail("usage", "This install is not rewired by webhook.", "certgen migrate sets that up.", "--webhook-listen");
    server.setSecureContext({ cert, key });
    server.emit("connection", socket);
  };
  const open = new Set<Socket>();
  const listener = createListener({ pauseOnConnect: true }, (socket) => {
    open.add(socket.on("close", () => open.delete(socket)).on("error", () => undefined));
    socket.setTimeout(MINUTE, () => socket.destroy());
    accept(socket).catch(refusing(socket));
  });
  await listenOn(listener, address, "--webhook-listen");
  return () => {
    listener.close();
    for (const socket of open) socket.destroy();
  };
}
