// Objects other than Secrets: RBAC, bundles, and the caBundles in other people's objects.
import { bundleSlots, splitRetired } from "../../inventory/ca-bundles.js";
import type { KubeObject } from "../../kube/objects.js";
import { type Certificate, readCertificates } from "../../pki/certificate.js";
import { strictBlocks } from "../../pki/go/pem.js";
import { whyUnloadable } from "../../pki/judge.js";
import { scanPem } from "../../pki/pem.js";
import type { OutputContent } from "../../profile/spec.js";
import { type Slot, SLOTS, standIn } from "../../render/material.js";
import { blockedBy, IMMUTABLE, KEEP, type Reason, type Verdict } from "../../report/report.js";
import { sameSet } from "../../text/lists.js";
import { dig, digList, digText, isMapping } from "../../yaml/read.js";
import type { Expected } from "../trust/expected.js";
import { compareContents, compareMetadata, compareTrust } from "./secret.js";

const texts = (value: unknown, key: string): string[] => digList(value, key).map(String);

/** Each thing that the rules allow, so that their order and grouping do not count. */
function grants(object: KubeObject): string[] {
  return digList(object, "rules").flatMap((rule) => {
    const names = texts(rule, "resourceNames").map((name) => ` named ${name}`);
    const resources = texts(rule, "apiGroups").flatMap((group) =>
      texts(rule, "resources").map((resource) => (group ? `${resource}.${group}` : resource)),
    );
    const targets = [
      ...resources.flatMap((resource) => (names.length > 0 ? names : [""]).map((name) => resource + name)),
      ...texts(rule, "nonResourceURLs"),
    ];
    return texts(rule, "verbs").flatMap((verb) => targets.map((target) => `${verb} ${target}`));
  });
}

const named = (value: unknown): string =>
  ["kind", "namespace", "name"]
    .map((key) => dig(value, key))
    .filter(Boolean)
    .join(" ");
const RBAC_FIELDS: Record<string, (object: KubeObject) => string[]> = {
  rules: grants,
  subjects: (object) => digList(object, "subjects").map(named),
  roleRef: (object) => [named(object.roleRef)],
};

function compareRbac(shape: KubeObject, observed: KubeObject): Reason[] {
  return Object.entries(RBAC_FIELDS).flatMap(([field, meaning]): Reason[] => {
    if (JSON.stringify(shape[field]) === JSON.stringify(observed[field])) return [];
    const [wanted, held] = [meaning(shape), meaning(observed)];
    if (sameSet(wanted, held) || (field === "rules" && shape.aggregationRule)) return [];
    const only = (from: string[], other: string[]): string =>
      from.filter((item) => !other.includes(item)).join(", ") || "(nothing more)";
    return [{ code: "content", message: `${field} differs`, old: only(held, wanted), new: only(wanted, held) }];
  });
}

function compareBundle(pem: string, field: string, compare: (held: Certificate[]) => Reason[]): Reason[] {
  const held = readCertificates(pem);
  if (held === undefined) return [{ code: "unreadable", message: `${field} holds a garbled certificate` }];
  const unloadable =
    held.length > 0 && held.every(({ go }) => typeof go !== "string") ? whyUnloadable(pem, "bundle") : undefined;
  if (unloadable) return [{ code: "unusable", message: `Go cannot load ${field}: it ${unloadable}` }];
  const reasons = compare(held);
  return held.length === 0 && reasons.length === 0
    ? [{ code: "trust", message: `${field} is not set` }]
    : reasons.map((reason) => ({ ...reason, message: `${field}: ${reason.message}` }));
}

/** What the template sets must be there. What the server or others add does not count. */
function compareFields(
  wanted: unknown,
  held: unknown,
  path: string,
  bundle: (pem: string, field: string, slot: Slot) => Reason[],
): Reason[] {
  const below = (key: string | number): string => (path === "" ? String(key) : `${path}.${key}`);
  if (isMapping(wanted))
    return Object.entries(wanted).flatMap(([key, value]) => compareFields(value, dig(held, key), below(key), bundle));
  if (Array.isArray(wanted) && digList(held).length === wanted.length)
    return wanted.flatMap((item, index) => compareFields(item, dig(held, index), below(index), bundle));
  const blocks = typeof wanted === "string" ? scanPem(wanted).blocks : [];
  const slot = SLOTS.find((each) => blocks.some(({ pem }) => pem === standIn(each)));
  if (typeof wanted === "string" && slot)
    return bundle(
      strictBlocks(wanted).length > 0
        ? (digText(held) ?? "")
        : scanPem(digText(held) ?? "")
            .blocks.map(({ pem }) => pem)
            .join(""),
      path,
      slot,
    );
  return wanted === held || (held === undefined && !wanted) ? [] : [{ code: "content", message: `${path} differs` }];
}

function updateIf(reasons: Reason[]): Verdict {
  return reasons.length > 0 ? { action: "update", reasons } : KEEP;
}

export function compareManifest(
  shape: KubeObject,
  observed: KubeObject,
  holds: OutputContent,
  expected: Expected,
): Verdict {
  const rbac = shape.apiVersion.startsWith("rbac.authorization.k8s.io/");
  const skipped = ["apiVersion", "metadata", ...(rbac ? Object.keys(RBAC_FIELDS) : [])];
  const fields = Object.fromEntries(Object.entries(shape).filter(([key]) => !skipped.includes(key)));
  const bundle = (pem: string, field: string, slot: Slot): Reason[] =>
    compareBundle(
      pem,
      field,
      (held) => compareContents(holds, { [slot]: held, lacking: new Set(), faults: [] }, expected, 0).other,
    );
  const reasons = [...(rbac ? compareRbac(shape, observed) : []), ...compareFields(fields, observed, "", bundle)];
  if (observed.immutable === true && reasons.length > 0) {
    return blockedBy(IMMUTABLE, { reasons });
  }
  return updateIf([...reasons, ...compareMetadata(shape, observed)]);
}

export function compareBundleTarget(observed: KubeObject, authority: string, expected: Expected): Verdict {
  return updateIf(
    bundleSlots(observed).flatMap(({ pem, field }) =>
      compareBundle(pem, field, (held) => compareTrust(held, authority, expected)),
    ),
  );
}

/** A bundle that someone else adds to, and that keeps a CA after we have dropped it. */
export function compareDroppedCas(observed: KubeObject, key: string, authority: string, expected: Expected): Verdict {
  const { gone, rest } = splitRetired(observed, key, expected.authorities.get(authority)?.retired);
  if (gone.length === 0) return KEEP;
  const message = `${key} still holds the dropped CA ${gone.map(({ label }) => label).join(" and ")}`;
  if (rest.length > 0) return { action: "update", reasons: [{ code: "trust", message }] };
  return blockedBy({ code: "trust", message: `${message}, and no other: restart the server that publishes it` });
}
