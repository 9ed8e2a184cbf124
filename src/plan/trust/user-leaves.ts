// How a user's certificate differs from a component's: nobody's access is prolonged unasked.
import { readCertificate } from "../../pki/certificate.js";
import { keyId, readPublicKey } from "../../pki/keys.js";
import { isRetired } from "../../profile/generations.js";
import type { CertificateSpec, Spec, UserSpec } from "../../profile/spec.js";
import { expiryOfCertificate } from "../../render/material.js";
import { blockedBy, hasReason, KEEP, type Verdict } from "../../report/report.js";
import { knownCertificates, trustersOf } from "../../state/history.js";
import type { State } from "../../state/state.js";
import type { CommandLine } from "../../text/command-line.js";
import { some } from "../../text/words.js";

export interface UserVerdict extends Verdict {
  /** The new certificate must not outlast the one that it replaces. */
  readonly endsBy?: number | undefined;
}

interface Situation {
  readonly spec: Spec;
  readonly now: number;
  readonly command: CommandLine;
}

export class UserLeaves {
  #retiredKeys: ReadonlySet<string> | undefined;
  readonly #remembered: ReadonlySet<string>;

  constructor(
    private readonly situation: Situation,
    private readonly state: State,
  ) {
    this.#remembered = new Set(state.history?.map(({ name }) => name));
  }

  /** `verdict` is what a component in its place would get. */
  judge(wanted: CertificateSpec, user: UserSpec, verdict: Verdict): UserVerdict {
    if (verdict.action === "keep") return verdict;
    const ends = expiryOfCertificate(this.state, wanted.id);
    const isAsked = user.renews || hasReason(verdict, "requested") || this.#hasNewKey(wanted, user);
    // One that only the history knows was lost with the state, and so was its date.
    const isNew = ends === undefined && (this.state.certificates.has(wanted.id) || !this.#remembered.has(wanted.id));
    if (isAsked || isNew) return this.#obstacle(wanted, user, verdict) ?? verdict;
    const reasons = verdict.reasons.filter(({ code }) => code !== "expiring");
    if (ends === undefined || ends <= this.situation.now || reasons.length === 0) return KEEP;
    return this.#obstacle(wanted, user, verdict) ?? { ...verdict, reasons, endsBy: ends };
  }

  #hasNewKey({ id }: CertificateSpec, { publicKey }: UserSpec): boolean {
    const held = publicKey === undefined ? undefined : readCertificate(this.state.certificates.get(id)?.cert ?? "");
    return held !== undefined && held.keyId !== idOf(publicKey);
  }

  #obstacle({ authority }: CertificateSpec, { publicKey }: UserSpec, verdict: Verdict): Verdict | undefined {
    const { state } = this;
    const { spec, now, command } = this.situation;
    const sharing = trustersOf(state, state.authorities.get(authority)?.active ?? "").filter(
      (name) => name !== authority,
    );
    if (sharing.length > 0) {
      const rotation = state.inherited ? ["migrate", "--rotate"] : ["rotate-ca", authority, "--auto"];
      const message = `its key would also open ${some(sharing)}, where no binding limits it, since those trust the same CA. It can be signed once this has stopped to wait: ${command([...rotation, "--wait-for-users"], { bare: true })}`;
      return blockedBy({ code: "shared-key", message }, verdict);
    }
    if (publicKey === undefined) return undefined;
    this.#retiredKeys ??= new Set(
      knownCertificates(state, spec, now).flatMap((each) => (isRetired(state.generations, each.cn) ? each.keyId : [])),
    );
    const message = "that key was locked out before, and stays out. Have its owner make a new one";
    return this.#retiredKeys.has(idOf(publicKey)) ? blockedBy({ code: "shared-key", message }, verdict) : undefined;
  }
}

function idOf(publicKey: string | undefined): string {
  const key = readPublicKey(publicKey ?? "");
  return key ? keyId(key) : "";
}
