// Following a CA that someone else rotates. Only certificates are read from the source, never its key.
import type { Inventory } from "../inventory/inventory.js";
import { dataOf } from "../kube/objects.js";
import { type Certificate, distinct, readCertificates } from "../pki/certificate.js";
import type { Planned } from "../plan/objects.js";
import type { MirrorSource, Spec } from "../profile/spec.js";
import type { Reason } from "../report/report.js";
import { caOf, type State, withCa, withEntry } from "../state/state.js";

export function mirrorsOf(spec: Spec): { name: string; source: MirrorSource }[] {
  return [...spec.authorities.values()].flatMap(({ name, source }) =>
    source.kind === "mirror" ? { name, source } : [],
  );
}

function readSource({ cluster, ref, key }: MirrorSource, inventory: Inventory, now: number): Certificate[] | Reason {
  const object = inventory.clusters.get(cluster)?.get(ref);
  if (object === undefined) return { code: "missing", message: "does not exist" };
  const data = dataOf(object);
  if (!data.has(key)) return { code: "missing-key", message: `${key} is missing` };
  const cas = readCertificates(data.get(key)?.toString() ?? "")?.filter(({ isCA }) => isCA) ?? [];
  if (cas.length === 0) return { code: "unreadable", message: `${key} holds no readable CA certificate` };
  const valid = cas.filter(({ notAfter }) => notAfter >= now);
  return valid.length > 0 ? valid : { code: "expired", message: `every CA in ${key} has expired` };
}

/** Trusts exactly these CAs, whose keys are someone else's. Gives the same object if it already does. */
export function trusting(
  state: State,
  name: string,
  cas: readonly Certificate[],
  signer = cas[0]?.fingerprint ?? "",
): State {
  const before = state.authorities.get(name);
  const trusted = distinct(cas).map(({ fingerprint }) => fingerprint);
  if (before?.signer === signer && before.trusted.join() === trusted.join()) return state;
  const next = cas.reduce((known, ca) => withCa(known, ca, {}), state);
  return { ...next, authorities: withEntry(state.authorities, name, { signer, trusted }) };
}

/** A CA from before stays until it expires, since its leaves are still about. */
function following(state: State, name: string, cas: readonly Certificate[], now: number): State {
  const kept = (state.authorities.get(name)?.trusted ?? [])
    .map((id) => caOf(state, id))
    .filter(({ notAfter }) => notAfter >= now);
  return trusting(state, name, [...kept, ...cas], cas[0]?.fingerprint);
}

/** A source that has vanished or is garbled changes nothing, and comes back as a blocked item. */
export function followMirrors(
  spec: Spec,
  start: State,
  inventory: Inventory,
  now: number,
): { state: State; faults: Planned[] } {
  let state = start;
  const faults: Planned[] = [];
  for (const { name, source } of mirrorsOf(spec)) {
    const view = inventory.clusters.get(source.cluster);
    if (view === undefined || (view.source !== "live" && view.get(source.ref) === undefined)) continue;
    const found = readSource(source, inventory, now);
    if (Array.isArray(found)) state = following(state, name, found, now);
    else {
      const message = `the source of ${name}: ${found.message}${state.authorities.has(name) ? "; the last good bundle stays" : ""}`;
      faults.push({
        cluster: source.cluster,
        ref: source.ref,
        verdict: { action: "blocked", reasons: [{ code: found.code, message }] },
      });
    }
  }
  return { state, faults };
}
