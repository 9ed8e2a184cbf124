// CAs that a migration cannot go on under. A rotation's stages keep working links up, and under these there are none.
import { entriesOfObject } from "../../inventory/entries.js";
import type { ClusterView } from "../../inventory/inventory.js";
import { isLocalCa } from "../../issuers/origin.js";
import type { KubeObject } from "../../kube/objects.js";
import type { Certificate } from "../../pki/certificate.js";
import type { Spec } from "../../profile/spec.js";
import { caOf, expiryOf, hasKey, isPlanned, type State } from "../../state/state.js";
import type { Warn } from "../../text/logger.js";
import { day } from "../../text/time.js";
import { isWorkload, mountsOf } from "../../workloads/analysis/mounts.js";
import { programOf } from "../../workloads/analysis/programs.js";
import { installerSecretNames, secretInDefaultNamespace } from "../../workloads/rewiring/shared-secret-users.js";
import type { Facts } from "../facts.js";
import { affectedBy, afterAction } from "./actions.js";

export interface UnusableCas {
  /** By authority: why it is replaced at once. */
  readonly dead: ReadonlyMap<string, string>;
  /** A Secret must hold its key, which is gone. Its rotation begins before the move, so that the successor's goes there. */
  readonly keyless: readonly string[];
}

/** The workloads that the install's own API runs on. */
export function apiServersIn(spec: Spec, view: ClusterView): KubeObject[] {
  return view.objects.filter((each) => isWorkload(each) && programOf(spec, each)?.rule.endpoint !== undefined);
}

/** Of those in the install's Secrets that these workloads mount. */
export function expiredLeaves(
  spec: Spec,
  view: ClusterView,
  workloads: readonly KubeObject[],
  now: number,
): Certificate[] {
  const known = [...installerSecretNames(spec), ...spec.outputs.map(({ name }) => name)];
  return [...new Set(workloads.flatMap((each) => mountsOf(each, "Secret")))]
    .flatMap((name) => (known.includes(name) ? (secretInDefaultNamespace(spec, view, name) ?? []) : []))
    .flatMap((object) => entriesOfObject(view.cluster, { object }))
    .flatMap(({ certificates }) => certificates.filter(({ isCA, notAfter }) => !isCA && notAfter <= now));
}

export function unusableCas(spec: Spec, state: State, view: ClusterView, now: number): UnusableCas {
  const expired = expiredLeaves(spec, view, apiServersIn(spec, view), now);
  const dead = new Map<string, string>();
  const keyless: string[] = [];
  for (const [name, held] of state.authorities) {
    const { active, rotation } = held;
    if (!spec.authorities.has(name) || !isLocalCa(held) || isPlanned(active)) continue;
    if (now >= expiryOf(state, active)) dead.set(name, `it expired on ${day(expiryOf(state, active))}`);
    else if (hasKey(state, active)) continue;
    else if (expired.some((leaf) => leaf.isSignedBy(caOf(state, active))))
      dead.set(name, "its key is gone, and its certificates have expired");
    else if (!rotation && spec.outputs.some(({ holds }) => holds.kind === "ca" && holds.authority === name))
      keyless.push(name);
  }
  return { dead, keyless };
}

export function withUsableCas(facts: Facts, start: State, { dead, keyless }: UnusableCas, warn: Warn): State {
  const actions = [
    ...(["trust", "issue", "drop"] as const).map((move) => ({ move, names: [...dead.keys()], all: false })),
    { move: "trust", names: keyless, all: true } as const,
  ];
  return actions.reduce(
    (state, { move, names, all }) =>
      affectedBy(move, state, names).reduce(
        (next, name) => afterAction(facts, next, name, { move, all, unattended: false }, warn),
        state,
      ),
    start,
  );
}
