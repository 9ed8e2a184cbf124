import { fail } from "../errors.js";
import { Install, type Settings } from "../pipeline/install.js";
import { idsNamed } from "../plan/revocation/way.js";
import { type CertificateState, knownCertificates } from "../state/history.js";
import { timestamp } from "../text/time.js";

export interface HistoryEntry {
  readonly name: string;
  readonly cn: string;
  readonly o: readonly string[];
  readonly serial: string;
  /** The SHA-256 of its public key. */
  readonly key: string;
  readonly authority: string;
  /** The fingerprint of the CA that signed it. */
  readonly ca: string;
  readonly notBefore: string;
  readonly notAfter: string;
  readonly reason: string;
  readonly state: CertificateState;
}

export interface HistoryReport {
  readonly certificates: readonly HistoryEntry[];
}

export async function history(settings: Settings, named: string | undefined): Promise<HistoryReport> {
  const install = await Install.open(settings);
  const { spec, before, now } = await install.read();
  if (before === undefined)
    fail("state-missing", "There is no state, so there is no history.", "Check --state.", install.store.place);
  const ids = named === undefined ? undefined : new Set(idsNamed(spec, before, named));
  const certificates = knownCertificates(before, spec, now, (id) => ids?.has(id) ?? true).map(
    ({ name, cn, o, serial, keyId: key, authority, ca, notBefore, notAfter, reason, state }) => {
      const dates = { notBefore: timestamp(notBefore), notAfter: timestamp(notAfter) };
      return { name, cn, o, serial, key, authority, ca, ...dates, reason, state };
    },
  );
  return { certificates };
}
