// What each workload's mounts let it reach. What its service account may read through the API is not counted.
import type { CredentialIndex } from "../../inventory/credential-index.js";
import type { Inventory } from "../../inventory/inventory.js";
import type { Place } from "../../inventory/place.js";
import { POD_OWNERS } from "../../kube/objects.js";
import { groupBy } from "../../text/lists.js";
import { mountsOf, readsKey } from "../../workloads/analysis/mounts.js";
import type { Access, AuditWorkload } from "./types.js";

const secretAt = ({ cluster, namespace, secret }: Place): string => JSON.stringify([cluster, namespace, secret]);

export function auditWorkloads(
  inventory: Inventory,
  holdings: CredentialIndex,
  access: readonly Access[],
): AuditWorkload[] {
  const keyEntries = groupBy(
    holdings.entries.filter(({ keys }) => keys.length > 0),
    ({ where }) => secretAt(where),
  );
  const caKeys = new Set(holdings.cas.map(({ keyId }) => keyId));
  // A certificate is public, so it is the place of its key that decides who gets in with it.
  const keyPlaces = new Map(holdings.leaves.map(({ entry, keyEntry }) => [entry.where, keyEntry?.where]));
  const opened = groupBy(access, ({ where, via }) =>
    JSON.stringify(via === "certificate" ? keyPlaces.get(where) : where),
  );
  return [...inventory.clusters.values()].flatMap(({ cluster, objects }) =>
    objects
      .filter(({ kind }) => POD_OWNERS.includes(kind))
      .flatMap((workload) => {
        const { namespace, name } = workload.metadata;
        const held = mountsOf(workload, "Secret").flatMap((secret) =>
          (keyEntries.get(secretAt({ cluster, namespace, secret })) ?? []).filter((entry) =>
            readsKey(workload, secret, entry.name),
          ),
        );
        const servers = held
          .flatMap(({ where }) => opened.get(JSON.stringify(where)) ?? [])
          .map(({ server }) => server);
        const ids = new Set(held.flatMap(({ keys }) => keys.map(({ id }) => id)));
        const holds = held.map(({ where }) => where);
        const found = {
          holds,
          reaches: [...new Set(servers)].sort(),
          caKeys: [...ids].filter((id) => caKeys.has(id)).length,
        };
        return held.length > 0 ? { cluster, namespace, kind: workload.kind, name, ...found } : [];
      }),
  );
}
