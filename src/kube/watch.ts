import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { pause } from "../clock.js";
import { CertgenError, explain } from "../errors.js";
import type { Warn } from "../text/logger.js";
import type { Api, Collection } from "./api.js";
import { hasStatus } from "./errors.js";
import type { KubeObject } from "./objects.js";

const WATCH_SECONDS = 300;

export interface Subscription {
  readonly cluster: string;
  /** Called for each new connection, so that it uses the credentials of the moment. */
  readonly connect: () => Api;
  readonly collection: Collection;
  readonly selectors: Record<string, string>;
  readonly onChange: () => void;
  /** Filled with the objects that `keeps` picks, by name, and kept current. Nothing else then reads them. */
  readonly mirror?: { readonly objects: Map<string, KubeObject>; readonly keeps: (object: KubeObject) => boolean };
}

/**
 * Calls `onChange` whenever the selected objects may have changed, until `signal` aborts. It always lists and then
 * watches, and each new list counts as a change, so nothing is missed across a 410 or a restart of the server.
 */
async function watchChanges(
  { connect, collection, selectors, onChange, mirror }: Subscription,
  warn: Warn,
  signal: AbortSignal,
): Promise<void> {
  for (let failures = 0; !signal.aborted;) {
    const deadline = new AbortController();
    const stop = (): void => deadline.abort();
    // A connection that died silently would never end by itself.
    const timer = setTimeout(stop, (WATCH_SECONDS + 30) * 1000);
    signal.addEventListener("abort", stop);
    try {
      const api = connect();
      const { items, resourceVersion } = await api.listing(collection, selectors, mirror ? {} : { limit: 1 });
      mirror?.objects.clear();
      for (const object of items) if (mirror?.keeps(object)) mirror.objects.set(object.metadata.name, object);
      if (mirror) onChange();
      const { path, action } = await api.route("watch", collection);
      const query = new URLSearchParams({
        ...selectors,
        watch: "1",
        resourceVersion,
        timeoutSeconds: String(WATCH_SECONDS),
      });
      const call = { method: "GET", path: `${path}?${query.toString()}`, action };
      const reply = await api.transport.open(call, deadline.signal);
      if (reply.statusCode !== 200)
        throw api.transport.refusal(call, reply.statusCode ?? 0, await json(reply).catch(() => undefined));
      failures = 0;
      if (!mirror) onChange();
      const lines = createInterface({ input: reply });
      reply.once("close", () => lines.close());
      for await (const line of lines) {
        // A watch reports 410 inside a 200 response.
        const { type, object } = JSON.parse(line) as { type: string; object: KubeObject };
        if (type === "ERROR") break;
        const isKept = type !== "DELETED" && mirror?.keeps(object) !== false;
        if (isKept) mirror?.objects.set(object.metadata.name, object);
        else mirror?.objects.delete(object.metadata.name);
        if (isKept || !mirror) onChange();
      }
    } catch (error) {
      // Without a mirror, the regular round meets any other fault too, and reports it.
      if (mirror && error instanceof CertgenError && !deadline.signal.aborted) warn(explain(error));
      else if (hasStatus(error, 403))
        warn(`${explain(error)} Until then, a change there waits for the next regular round.`);
      failures++;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", stop);
      stop();
    }
    await pause(Math.min(250 * 2 ** failures, 3000), signal);
  }
}

/** Keeps a set of watches running. */
export class Subscriptions {
  readonly #running = new Map<string, { stop: AbortController; latest: Subscription }>();

  constructor(private readonly warn: Warn) {}

  /** Starts those that are new. In the clusters that `replaces` picks, it stops those no longer wanted. */
  update(all: readonly Subscription[], replaces: (cluster: string) => boolean = () => true): void {
    const wanted = new Map(all.map((each) => [JSON.stringify([each.cluster, each.collection, each.selectors]), each]));
    for (const [name, { stop, latest }] of this.#running) {
      if (wanted.has(name) || !replaces(latest.cluster)) continue;
      stop.abort();
      this.#running.delete(name);
    }
    for (const [name, latest] of wanted) {
      const running = this.#running.get(name);
      if (running) running.latest = latest;
      else {
        const entry = { stop: new AbortController(), latest };
        this.#running.set(name, entry);
        void watchChanges({ ...latest, connect: () => entry.latest.connect() }, this.warn, entry.stop.signal);
      }
    }
  }

  stop(): void {
    this.update([]);
  }
}
