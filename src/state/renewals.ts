// A CA that is signed again with its key and subject is the same CA. Its new certificate takes the old one's place
// wherever state has that, and no leaf changes.
import type { CaChain } from "../pki/ca-files.js";
import { type Certificate, isSameCa, parseCached } from "../pki/certificate.js";
import { scanPem } from "../pki/pem.js";
import { aboveOf, caOf, NO_KEY, type State, type StoredCa, withIds } from "./state.js";

/** Whether it stands for that CA under the same root. Another root is trusted by others, and takes a rotation. */
export function isRenewalOf(state: State, id: string, { certificate, above }: CaChain): boolean {
  const [old, roots] = [caOf(state, id), [aboveOf(state, id).at(-1), above.at(-1)]];
  const [was, is] = roots.map((root) => (root?.isSelfSigned ? root : undefined));
  return isSameCa(old, certificate) && (was && is ? isSameCa(was, is) : old.issuer === certificate.issuer);
}

/** The certificate that has taken this one's place, or else itself. */
export function latestOf({ cas }: State, id: string): string {
  let latest = id;
  for (let next = cas.get(id)?.renewedAs; next !== undefined; next = cas.get(next)?.renewedAs) latest = next;
  return latest;
}

/** `renewals` are by the id that each replaces. One of the same id only brings the chain above it. */
export function withRenewals(state: State, renewals: ReadonlyMap<string, CaChain>): State {
  if (renewals.size === 0) return state;
  const byPem = new Map([...renewals].map(([id, chain]) => [caOf(state, id).pem, chain]));
  /** From the first CA that was renewed, the chain is that one's. */
  const refreshed = (pems: readonly string[]): string[] => {
    const at = pems.findIndex((pem) => byPem.has(pem));
    const { certificate, above = [] } = byPem.get(pems[at] ?? "") ?? {};
    return certificate ? [...pems.slice(0, at), certificate.pem, ...refreshed(pemsOf(above))] : [...pems];
  };
  const cas = new Map(state.cas);
  for (const [id, { certificate, above }] of renewals) {
    const held = state.cas.get(id) as StoredCa;
    const { fingerprint, pem } = certificate;
    cas.set(id, { ...held, key: NO_KEY, witness: undefined, renewedAs: fingerprint });
    cas.set(fingerprint, { ...held, cert: pem, above: above.length > 0 ? pemsOf(above) : held.above });
  }
  for (const [id, held] of cas)
    if (held.above?.some((pem) => byPem.has(pem))) cas.set(id, { ...held, above: refreshed(held.above) });

  const certificates = new Map(state.certificates);
  for (const [id, stored] of state.certificates) {
    const [leaf = "", ...chain] = pemsOf(scanPem(stored.cert ?? "").blocks);
    if (!chain.some((pem) => byPem.has(pem))) continue;
    const served = refreshed(chain).filter((pem) => !parseCached(pem)?.isSelfSigned);
    certificates.set(id, { ...stored, cert: [leaf, ...served].join("") });
  }
  const renewed = (id: string): string => renewals.get(id)?.certificate.fingerprint ?? id;
  const authorities = new Map([...state.authorities].map(([name, trust]) => [name, withIds(trust, renewed)]));
  return { ...state, cas, certificates, authorities, inherited: state.inherited?.map(renewed) };
}

function pemsOf(items: readonly Pick<Certificate, "pem">[]): string[] {
  return items.map(({ pem }) => pem);
}
