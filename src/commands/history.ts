import { Inventory } from "../inventory/inventory.js";
import { Install } from "../pipeline/install.js";
import type { Sources } from "../pipeline/job.js";
import type { Settings } from "../pipeline/settings.js";
import { hasSource, observerOf, survey } from "../pipeline/sources.js";
import { idsNamed, refuseName } from "../plan/revocation/names.js";
import { credentialStatusOf, describeOpening } from "../plan/revocation/openings.js";
import type { CertificateState } from "../state/history.js";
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
  /** What was seen in the clusters that lets it in although it should be locked out. */
  readonly opens: readonly string[];
}

export interface HistoryReport {
  readonly certificates: readonly HistoryEntry[];
}

export async function history(settings: Settings, sources: Sources, named: string | undefined): Promise<HistoryReport> {
  const install = await Install.open(settings);
  const snapshot = await install.readExisting();
  const { spec, before } = snapshot;
  const ids = named === undefined ? undefined : new Set(idsNamed(spec, before, named));
  if (named !== undefined && ids?.size === 0) refuseName(spec, before, named);
  // A member's cluster holds nothing that lets anyone in.
  const wanted = spec.clusters.filter((name) => !spec.members.has(name) || name === spec.defaultCluster);
  const seen = hasSource(sources)
    ? await survey(install, spec, { ...sources, readsBindings: true }, observerOf(spec, before.id), wanted)
    : undefined;
  for (const { name, status, message = "" } of seen?.statuses ?? [])
    if (status !== "ok") install.log.warn(`${name} was not asked what still works there: ${message}`);
  const standing = credentialStatusOf(
    snapshot,
    before,
    seen?.inventory ?? new Inventory(),
    (id) => ids?.has(id) ?? true,
  );
  const certificates = standing.certificates.map(
    ({ name, cn, o, serial, keyId: key, authority, ca, notBefore, notAfter, reason, state, openings }) => {
      const dates = { notBefore: timestamp(notBefore), notAfter: timestamp(notAfter) };
      return { name, cn, o, serial, key, authority, ca, ...dates, reason, state, opens: openings.map(describeOpening) };
    },
  );
  return { certificates };
}
