// The rules about where private keys lie.
import { bundleKey, type CredentialIndex } from "../../inventory/credential-index.js";
import { entriesOfObject, type Entry, placeOf } from "../../inventory/entries.js";
import type { Inventory } from "../../inventory/inventory.js";
import type { Place } from "../../inventory/place.js";
import { isObject, keyOf, type KubeObject, refOf } from "../../kube/objects.js";
import { keyTypeOf } from "../../pki/keys.js";
import { isPrivateKeyBlock, scanPem } from "../../pki/pem.js";
import { groupBy } from "../../text/lists.js";
import { digMapping } from "../../yaml/read.js";
import { isWeak, type Violation } from "./certificate-rules.js";

/** Copies of one Secret from different times are still that one Secret. */
const identityOf = (object: KubeObject, { cluster }: Place): string =>
  JSON.stringify([cluster, keyOf(refOf(object)), object.metadata.uid]);

/** A key with no certificate, such as one that signs tokens, is shared by design. */
function sharedKeys({ leaves, keys }: CredentialIndex): Violation[] {
  return [...groupBy(leaves, ({ certificate }) => certificate.keyId)].flatMap(([id, users]): Violation[] => {
    const certificates = new Set(users.map(({ certificate }) => certificate.fingerprint));
    const paired = new Set(users.map(({ keyEntry }) => keyEntry));
    const holders = [
      ...users.filter(({ keyEntry }) => keyEntry !== undefined || certificates.size > 1).map(({ entry }) => entry),
      ...(keys.get(id) ?? []).filter((entry) => !paired.has(entry)),
    ];
    // One Secret may hold its key in two forms.
    const owners = new Set(
      holders.map((entry) => (entry.object ? identityOf(entry.object, entry.where) : JSON.stringify(entry.where))),
    );
    if (owners.size < 2 && certificates.size < 2) return [];
    const message = `One private key, that of ${users[0]?.certificate.label ?? ""}, serves in ${holders.length} places. Whoever holds one holds them all.`;
    return [
      {
        rule: "shared-key",
        severity: "high",
        group: id,
        where: holders.map(({ where }) => where),
        message,
        remedy: "Give each its own key (certgen adopt, then certgen apply), and then rotate the CA.",
      },
    ];
  });
}

function exposedCas({ cas, keys }: CredentialIndex): Violation[] {
  return [...groupBy(cas, ({ keyId }) => keyId)].flatMap(([id, [ca]]) =>
    (keys.get(id) ?? []).map(({ where, object }): Violation => {
      const message = `The key of the CA ${ca?.label ?? ""} lies in ${object ? "the cluster" : "a file"}. Its holder can issue any identity.`;
      const remedy = object
        ? "Remove it unless a signer mounts it, and limit who can read it."
        : "Keep it offline unless this machine has to sign.";
      return {
        rule: "ca-key-exposed",
        severity: object ? "high" : "low",
        group: `${id} ${String(!object)}`,
        where: [where],
        message,
        remedy,
      };
    }),
  );
}

/** Dumps do not say which cluster they are from, but one name with two uids is from two. */
function copiedCas({ cas, keys }: CredentialIndex): Violation[] {
  return [...groupBy(cas, ({ keyId }) => keyId)].flatMap(([id, [ca]]): Violation[] => {
    const holders = (keys.get(id) ?? []).flatMap(({ object, where }) => (object ? { object, where } : []));
    const copies = [...groupBy(holders, ({ object }) => keyOf(refOf(object))).values()].map(
      (same) => new Set(same.map(({ object, where }) => identityOf(object, where))).size,
    );
    const clusters = Math.max(new Set(holders.map(({ where }) => where.cluster)).size, ...copies);
    if (clusters < 2) return [];
    return [
      {
        rule: "ca-key-copied",
        severity: "critical",
        group: id,
        where: holders.map(({ where }) => where),
        message: `The key of the CA ${ca?.label ?? ""} lies in ${clusters} clusters. Whoever takes one can pose as any of them.`,
        remedy:
          "Adopt the mesh with its bundled profile, and run certgen rotate-ca all. The new root's key goes to no cluster. If you have done so, delete these Secrets once nothing else uses that CA.",
      },
    ];
  });
}

/** Halves belong together if they lie in one value, have the same stem, or are the only two left without a partner. */
function mismatches({ entries }: CredentialIndex): Violation[] {
  const publicIds = (entry: Entry): string[] => [...entry.certificates.map(({ keyId }) => keyId), ...entry.publicKeys];
  const stem = ({ name }: Entry): string => name.replace(/(-key)?\.\w+$/, "");
  return [...groupBy(entries, bundleKey).values()].flatMap((bundle) => {
    const [known, secret] = [
      new Set(bundle.flatMap(publicIds)),
      new Set(bundle.flatMap(({ keys }) => keys.map(({ id }) => id))),
    ];
    const byStem = groupBy(
      bundle.filter((entry) => publicIds(entry).length > 0),
      stem,
    );
    const lone = bundle.filter(({ certificates: [first] }) => first && !first.isCA && !secret.has(first.keyId));
    const strays = bundle.filter(({ keys }) => keys.some(({ id }) => !known.has(id)));
    return bundle.flatMap((entry): Violation[] => {
      const partners =
        entry.keys.length === 0
          ? []
          : (byStem.get(stem(entry)) ??
            (entry.object && lone.length === 1 && strays.length === 1 && strays[0] === entry ? lone : []));
      const [partner] = partners;
      if (partner === undefined || entry.keys.some(({ id }) => partners.flatMap(publicIds).includes(id))) return [];
      const message = `The private key does not belong to ${partner.certificates[0]?.label ?? "the public key beside it"}.`;
      const where = [...new Set([partner.where, entry.where])];
      return [
        {
          rule: "key-mismatch",
          severity: "high",
          group: JSON.stringify(where),
          where,
          message,
          remedy: "Restore the matching key, or reissue both. It fails at the next restart.",
        },
      ];
    });
  });
}

function holdsKey(text: string): boolean {
  if (scanPem(text).blocks.some(isPrivateKeyBlock)) return true;
  try {
    const copy: unknown = JSON.parse(text);
    return isObject(copy) && entriesOfObject("", { object: copy }).some(({ keys }) => keys.length > 0);
  } catch {
    return false;
  }
}

function keysInAnnotations(inventory: Inventory): Violation[] {
  const message = "Private keys are copied into annotations, where dashboards, diffs and logs show them.";
  const remedy =
    "Remove the annotation (kubectl annotate secret NAME KEY-) and use kubectl apply --server-side. certgen apply does both.";
  return [...inventory.clusters.values()].flatMap(({ cluster, found }) =>
    found.flatMap((item) =>
      Object.entries(digMapping(item.object, "metadata", "annotations"))
        .filter(([, text]) => typeof text === "string" && holdsKey(text))
        .map(([key]): Violation => ({
          rule: "key-in-annotation",
          severity: "high",
          group: "",
          where: [{ ...placeOf(cluster, item), key }],
          message,
          remedy,
        })),
    ),
  );
}

function unloadableAt(where: Place, why: string): Violation {
  const [message, remedy] = [
    `Go cannot load an entry: it ${why}.`,
    "Write it again as plain PEM. A pod that reads it fails at its next start.",
  ];
  return { rule: "unusable", severity: "high", group: JSON.stringify(where), where: [where], message, remedy };
}

/** Nothing is known to be wrong there, and nothing is known to be right. */
function unreadPlaces({ unread }: Inventory, { entries }: CredentialIndex): Violation[] {
  return [...unread, ...entries.flatMap(({ where, unread: why }) => (why === undefined ? [] : { where, why }))].map(
    ({ where, why }) => ({
      rule: "unreadable",
      severity: "low",
      group: why,
      where: [where],
      message: `This was not audited: it ${why}.`,
      remedy: "Give certgen a copy that it can read, or check it by other means.",
    }),
  );
}

function entryFaults({ entries, credentials }: CredentialIndex): Violation[] {
  const certified = new Set(credentials.map(({ certificate }) => certificate.keyId));
  return entries.flatMap(({ where, garbled, unloadable, keys }): Violation[] => [
    ...(unloadable === undefined ? [] : [unloadableAt(where, unloadable)]),
    ...(garbled === undefined
      ? []
      : [
          {
            rule: "unreadable",
            severity: "medium",
            group: JSON.stringify(where),
            where: [where],
            message: `An entry is garbled: ${garbled}.`,
            remedy: "Restore it, or issue it again.",
          } as const,
        ]),
    ...keys
      .filter(({ id, key }) => !certified.has(id) && isWeak(keyTypeOf(key)))
      .map(({ id, key }): Violation => ({
        rule: "weak-key",
        severity: "high",
        group: id,
        where: [where],
        message: `A private key is ${keyTypeOf(key)}.`,
        remedy: "Replace it with P-256, or RSA of 2048 bits or more.",
      })),
  ]);
}

export function keyViolations(holdings: CredentialIndex, inventory: Inventory): Violation[] {
  return [
    ...sharedKeys(holdings),
    ...exposedCas(holdings),
    ...copiedCas(holdings),
    ...mismatches(holdings),
    ...keysInAnnotations(inventory),
    ...entryFaults(holdings),
    ...unreadPlaces(inventory, holdings),
  ];
}
