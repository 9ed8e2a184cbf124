// When a watcher has to renew, and when it may ask a cluster's signer.
import type { Clock } from "../clock.js";
import { CertgenError } from "../errors.js";
import { readCertificate, renewalTime } from "../pki/certificate.js";
import { renewedIdsOf } from "../profile/spec.js";
import { MINUTE } from "../text/time.js";
import type { Reconciled } from "./reconcile.js";

const POLL_PENDING = 2000;

/** After a signer has refused, it is left in peace for a while, longer each time. Everything else goes on. */
export class RenewalScheduler {
  #until = 0;
  #refusals = 0;

  constructor(private readonly clock: Clock) {}

  /** How long until it may be asked again. */
  get remaining(): number {
    return Math.max(this.#until - this.clock.now(), 0);
  }

  /** Runs work that may ask a signer, and learns from how it ends. `work` is told whether it may ask. */
  async withSignerBackoff(work: (mayAsk: boolean) => Promise<Reconciled>): Promise<Reconciled> {
    const mayAsk = this.remaining === 0;
    const backOff = (): void =>
      void (this.#until = this.clock.now() + Math.min(MINUTE * 2 ** this.#refusals++, 60 * MINUTE));
    try {
      const run = await work(mayAsk);
      if (run.plan.cas.some(({ isRefused }) => isRefused)) backOff();
      else if (mayAsk) this.#refusals = 0;
      return run;
    } catch (error) {
      if (error instanceof CertgenError && error.code === "signer") backOff();
      throw error;
    }
  }

  /** How long until a certificate falls due, or a pending request should be looked at again. */
  untilDue({ facts: { spec, now }, state }: Reconciled): number {
    return renewedIdsOf(spec).reduce((soonest, id) => {
      const stored = state.certificates.get(id);
      if (stored?.pending) return Math.min(soonest, Math.max(POLL_PENDING, this.remaining));
      const lifetime = stored?.checked ?? readCertificate(stored?.cert ?? "");
      const due = lifetime ? renewalTime(lifetime) : Infinity;
      return due > now ? Math.min(soonest, Math.max(due - this.clock.now(), 0)) : soonest;
    }, Infinity);
  }
}
