// Watching certificate requests. Each cluster's are listed once, and then kept current by the watch's events.
import type { ErrorCode } from "../../errors.js";
import { CSR_KIND } from "../../issuers/cluster-signer.js";
import type { KubeObject } from "../../kube/objects.js";
import { type Subscription, Subscriptions } from "../../kube/watch.js";
import { Install } from "../install.js";
import type { Settings } from "../settings.js";
import { WatchLoop, type WatchTask } from "../watch-loop.js";
import { decideAll, isUnanswered } from "./decide.js";
import type { Decision } from "./decision.js";
import { openSessions, type RequestHandling, type Session } from "./sessions.js";

/** How soon a request that was left alone, or met an error, is looked at again. A permission may have been granted since. */
const RESYNC = 10_000;
/** The one subject of the loop. */
const ALL = "requests";

export class RequestTask implements WatchTask {
  readonly loop: WatchLoop;
  readonly #subscriptions: Subscriptions;
  readonly #mirrors = new Map<string, Map<string, KubeObject>>();
  /** The versions that have been decided since the last resync. */
  readonly #decided = new Set<unknown>();
  #lastResync = -Infinity;

  constructor(
    private readonly settings: Settings,
    private readonly handling: RequestHandling,
    readonly isPaused: () => boolean = () => false,
    private readonly onDecision?: (decision: Decision["decision"]) => void,
  ) {
    this.loop = new WatchLoop(settings.clock, settings.log);
    this.#subscriptions = new Subscriptions(settings.log.warn);
  }

  start(): void {
    this.loop.schedule(ALL);
  }

  stop(): void {
    this.#subscriptions.stop();
    this.#mirrors.clear();
  }

  /** Beside a watcher that applies, the signer's own certificate and role may be yet to come. */
  readonly canPass = (code: ErrorCode): boolean =>
    this.handling.onlyInRotation ?? (!this.handling.isAlone && code !== "profile");

  #subscribe(sessions: readonly Session[]): void {
    const wanted = sessions.map((session): Subscription => {
      const { cluster, api } = session;
      const mirror = this.#mirrors.get(cluster) ?? new Map<string, KubeObject>();
      this.#mirrors.set(cluster, mirror);
      const onChange = (): void => this.loop.schedule(ALL);
      return {
        cluster,
        collection: CSR_KIND,
        selectors: {},
        connect: () => api,
        onChange,
        mirror: { objects: mirror, keeps: isUnanswered },
      };
    });
    if (!this.isPaused()) this.#subscriptions.update(wanted);
  }

  async round(): Promise<void> {
    const { settings, handling, loop } = this;
    const { log, clock } = settings;
    if (clock.now() - this.#lastResync >= RESYNC) {
      this.#decided.clear();
      this.#lastResync = clock.now();
    }
    const sessions = await openSessions(await Install.open(settings), handling);
    loop.hasWorked = true;
    this.#subscribe(sessions);
    const decisions = await Promise.all(
      sessions.map((session) => {
        const held = [...(this.#mirrors.get(session.cluster)?.values() ?? [])];
        const fresh = held.filter(
          ({ metadata }) => !this.#decided.has(`${session.cluster} ${String(metadata.resourceVersion)}`),
        );
        for (const { metadata } of fresh) this.#decided.add(`${session.cluster} ${String(metadata.resourceVersion)}`);
        return decideAll(session, fresh);
      }),
    );
    for (const { name, requester, decision, rule, reason } of decisions.flat()) {
      this.onDecision?.(decision);
      const say = decision === "error" ? log.warn : decision === "ignored" || handling.dryRun ? log.note : log.tell;
      say(`${decision} ${name} from ${requester}${rule ? ` by ${rule}` : ""}: ${reason}`);
    }
    loop.succeeded(ALL);
    if (sessions.length > 0) loop.schedule(ALL, RESYNC);
  }

  async run(signal: AbortSignal): Promise<void> {
    if (!this.handling.onlyInRotation) this.start();
    await this.loop.run(this, signal).finally(() => this.stop());
  }
}
