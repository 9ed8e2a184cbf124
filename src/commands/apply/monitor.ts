// Health and metrics of apply --watch.
import { createServer, type Server } from "node:http";
import { Counter, Gauge, Registry } from "prom-client";
import { fail } from "../../errors.js";
import { expiryOfCertificate } from "../../render/material.js";
import { ACTIONS } from "../../report/report.js";
import { expiryOf } from "../../state/state.js";
import { quote } from "../../text/words.js";
import type { Applied } from "./apply.js";

export class Monitor {
  readonly #registry = new Registry();
  readonly #rounds = new Counter({
    name: "certgen_rounds_total",
    help: "Rounds of apply.",
    labelNames: ["result"],
    registers: [this.#registry],
  });
  readonly #actions = new Counter({
    name: "certgen_actions_total",
    help: "Objects written, or found blocked.",
    labelNames: ["action"],
    registers: [this.#registry],
  });
  readonly #leader = this.#gauge("leader", "Whether this process is the one that writes.");
  readonly #success = this.#gauge("last_success_timestamp_seconds", "When a round last reached every cluster.");
  readonly #reachable = this.#gauge("cluster_reachable", "Whether a cluster could be read.", "cluster");
  readonly #expiry = this.#gauge(
    "managed_not_after_timestamp_seconds",
    "When a certificate or CA in state ends.",
    "name",
    "ca",
  );
  #ready = false;
  /** When the loop must next have come round. */
  #deadline = Infinity;

  #gauge(name: string, help: string, ...labelNames: string[]): Gauge {
    return new Gauge({ name: `certgen_${name}`, help, labelNames, registers: [this.#registry] });
  }

  expectRoundWithin(milliseconds: number): void {
    this.#deadline = Date.now() + milliseconds;
  }

  /** A standby is ready too: it must not hold up a rollout of certgen itself. */
  setLeading(leading: boolean): void {
    this.#leader.set(Number(leading));
    this.#ready ||= !leading;
  }

  /** Undefined for a round that failed. */
  record(applied: Applied | undefined): void {
    const whole = applied?.report.clusters.every(({ status }) => status !== "unreachable") === true;
    this.#rounds.labels(whole ? "ok" : "error").inc();
    this.#ready = applied !== undefined;
    if (applied === undefined) return;
    const { report, run } = applied;
    if (whole) this.#success.set(Date.now() / 1000);
    for (const action of ACTIONS) if (action !== "keep") this.#actions.labels(action).inc(report.summary[action]);
    for (const { name, status } of report.clusters)
      if (status !== "skipped") this.#reachable.labels(name).set(Number(status === "ok"));
    this.#expiry.reset();
    for (const [name, { signer }] of run.state.authorities)
      this.#expiry.labels(name, "true").set(expiryOf(run.state, signer) / 1000);
    for (const id of run.spec.certificates.keys())
      this.#expiry.labels(id, "false").set((expiryOfCertificate(run.state, id) ?? 0) / 1000);
  }

  async listen(address: string): Promise<Server> {
    const [, host, port] = /^(?:\[?(.*?)\]?:)?(\d{1,5})$/.exec(address) ?? [];
    if (port === undefined || Number(port) > 65_535)
      fail(
        "usage",
        `${quote(address)} is not an address.`,
        "Write HOST:PORT, or :PORT for all interfaces.",
        "--listen",
      );
    const server = createServer((request, response) => {
      const checks = new Map([
        ["/healthz", Date.now() < this.#deadline],
        ["/readyz", this.#ready],
      ]);
      const path = request.url?.split("?")[0] ?? "";
      const healthy = checks.get(path);
      if (path === "/metrics")
        void this.#registry
          .metrics()
          .then((text) => response.writeHead(200, { "content-type": this.#registry.contentType }).end(text));
      else response.writeHead(healthy === undefined ? 404 : healthy ? 200 : 503).end(healthy ? "ok\n" : "no\n");
    });
    await new Promise<void>((resolve, reject) =>
      server.once("error", reject).listen(Number(port), host === "" ? undefined : (host ?? "127.0.0.1"), resolve),
    ).catch((error: unknown) =>
      fail("usage", `Cannot listen on ${address}: ${(error as Error).message}.`, "Choose another address.", "--listen"),
    );
    return server;
  }
}
