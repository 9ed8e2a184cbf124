// Health and metrics of apply --watch.
import { createServer, type Server } from "node:http";
import { Counter, Gauge, Registry } from "prom-client";
import type { Clock } from "../../clock.js";
import type { PushToken } from "../../pipeline/push-tokens.js";
import type { Reconciled } from "../../pipeline/reconcile.js";
import { renewalTime } from "../../pki/certificate.js";
import { wantedSignatures } from "../../plan/trust/requests.js";
import { renewedIdsOf } from "../../profile/spec.js";
import { expiryOfCertificate } from "../../render/material.js";
import { ACTIONS } from "../../report/report.js";
import { expiryOf } from "../../state/state.js";
import { listenOn } from "./listen.js";

export interface HealthChecks {
  isStandby(): boolean;
  /** It cannot reach its Lease, so it could never step in. */
  isCutOff(): boolean;
  isStuck(): boolean;
  hasState(): boolean;
  isKeyStoreWell(): boolean;
}

export class Monitor {
  readonly #registry = new Registry();
  readonly #rounds = this.#counter("rounds_total", "Rounds of apply.", "result");
  readonly #actions = this.#counter("actions_total", "Objects written, or found blocked.", "action");
  readonly #requests = this.#counter("requests_total", "Decisions on certificate requests.", "decision");
  readonly #leader = this.#gauge("leader", "Whether this process is the one that writes.");
  readonly #state = this.#gauge("state_readable", "Whether this process could read the state at its last try.");
  readonly #keyStore = this.#gauge("key_store_credential_ok", "Whether the key store's credential can be kept alive.");
  readonly #success = this.#gauge("last_success_timestamp_seconds", "When a round last left every cluster reached.");
  readonly #reachable = this.#gauge("cluster_reachable", "Whether a cluster could be read.", "cluster");
  readonly #expiry = this.#gauge(
    "managed_not_after_timestamp_seconds",
    "When a certificate or CA in state ends.",
    "name",
    "ca",
  );
  readonly #signatures = this.#gauge(
    "ca_signature_wanted",
    "A CA that waits for a person to have it signed.",
    "name",
    "state",
  );
  readonly #userExpiry = this.#gauge("user_not_after_timestamp_seconds", "When a user's access ends.", "user");
  readonly #due = this.#gauge("next_renewal_timestamp_seconds", "When the first certificate in state falls due.");
  readonly #tokens = this.#gauge("push_token_errors", "Push members whose tokens could not be checked or renewed.");
  /** Whether each cluster could be read, when it was last tried. */
  readonly #reached = new Map<string, boolean>();
  #lastRoundRan = false;

  constructor(
    private readonly clock: Clock,
    private readonly checks: HealthChecks,
  ) {}

  #counter(name: string, help: string, ...labelNames: string[]): Counter {
    return new Counter({ name: `certgen_${name}`, help, labelNames, registers: [this.#registry] });
  }

  #gauge(name: string, help: string, ...labelNames: string[]): Gauge {
    return new Gauge({ name: `certgen_${name}`, help, labelNames, registers: [this.#registry] });
  }

  keepClusters(names: ReadonlySet<string>): void {
    for (const name of this.#reached.keys()) if (!names.has(name)) this.#reached.delete(name);
  }

  recordRequest(decision: string): void {
    this.#requests.labels(decision).inc();
  }

  recordTokens(tokens: readonly PushToken[]): void {
    this.#tokens.set(tokens.filter(({ action }) => action === "error").length);
  }

  recordFailure(): void {
    this.#rounds.labels("error").inc();
    this.#lastRoundRan = false;
  }

  record({ report, state, facts, plan }: Reconciled): void {
    this.#lastRoundRan = true;
    this.#rounds.labels(report.clusters.some(({ status }) => status === "unreachable") ? "error" : "ok").inc();
    for (const { name, status } of report.clusters) if (status !== "skipped") this.#reached.set(name, status === "ok");
    if ([...this.#reached.values()].every(Boolean)) this.#success.set(this.clock.now() / 1000);
    for (const action of ACTIONS) if (action !== "keep") this.#actions.labels(action).inc(report.summary[action]);
    const lifetimes = renewedIdsOf(facts.spec).flatMap((id) => state.certificates.get(id)?.checked ?? []);
    this.#due.set(lifetimes.reduce((first, each) => Math.min(first, renewalTime(each)), Infinity) / 1000);
    this.#expiry.reset();
    for (const [name, { active }] of state.authorities)
      this.#expiry.labels(name, "true").set(expiryOf(state, active) / 1000);
    for (const id of renewedIdsOf(facts.spec))
      this.#expiry.labels(id, "false").set((expiryOfCertificate(state, id) ?? 0) / 1000);
    this.#signatures.reset();
    for (const each of wantedSignatures(facts.spec, state, facts.now))
      this.#signatures.labels(each.name, each.state).set(1);
    this.#actions.labels("blocked").inc(plan.cas.filter(({ action }) => action === "blocked").length);
    this.#userExpiry.reset();
    for (const { id, user } of facts.spec.certificates.values())
      if (user) this.#userExpiry.labels(user.name).set((expiryOfCertificate(state, id) ?? 0) / 1000);
  }

  #metrics(): Promise<string> {
    this.#leader.set(Number(!this.checks.isStandby()));
    this.#state.set(Number(this.checks.hasState()));
    this.#keyStore.set(Number(this.checks.isKeyStoreWell()));
    this.#reachable.reset();
    for (const [name, reached] of this.#reached) this.#reachable.labels(name).set(Number(reached));
    return this.#registry.metrics();
  }

  async listen(address: string): Promise<Server> {
    const server = createServer((request, response) => {
      const checks = new Map([
        ["/healthz", !this.checks.isStuck() && !this.checks.isCutOff()],
        // A standby is ready too: it must not hold up a rollout of certgen itself.
        [
          "/readyz",
          this.checks.hasState() && !this.checks.isCutOff() && (this.checks.isStandby() || this.#lastRoundRan),
        ],
      ]);
      const path = request.url?.split("?")[0] ?? "";
      const healthy = checks.get(path);
      if (path === "/metrics")
        void this.#metrics().then((text) =>
          response.writeHead(200, { "content-type": this.#registry.contentType }).end(text),
        );
      else response.writeHead(healthy === undefined ? 404 : healthy ? 200 : 503).end(healthy ? "ok\n" : "no\n");
    });
    await listenOn(server, address, "--listen");
    return server;
  }
}
