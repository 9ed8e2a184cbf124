// The extensions that Go's crypto/x509 reads.
import { Elements, refuseUnless, TAG } from "./der.js";
import { type Constraints, countOf, type Names, readAlternativeNames, readConstraints } from "./names.js";

export interface Extensions {
  /** Undefined without basic constraints. */
  isCA?: boolean;
  pathLength?: number | undefined;
  /** Undefined if no key usage is listed. */
  signsCertificates?: boolean | undefined;
  usages?: string[];
  names?: Names;
  constraints?: Constraints | undefined;
  policies?: string[];
  policyMappings?: (readonly [issuer: string, subject: string])[];
  requirePolicy?: number | undefined;
  inhibitMapping?: number | undefined;
  inhibitAnyPolicy?: number;
  /** A critical one that Go does not act on. It then verifies no chain with this certificate. */
  unhandled?: string;
}

interface Kind {
  readonly name: string;
  readonly neverCritical?: true;
  /** `handled: false` if Go understood too little of it. */
  read(value: Elements): Extensions & { handled?: boolean };
}

const URI = 0x86;
export const EXTENDED_KEY_USAGE = "2.5.29.37";

const KINDS: Record<string, Kind> = {
  "2.5.29.14": { name: "subject key identifier", neverCritical: true, read: (value) => (value.next(TAG.octets), {}) },
  "2.5.29.15": {
    name: "key usage",
    read(value) {
      const [first = 0, second = 0] = value.bits();
      return { signsCertificates: first + (second & 0x80) === 0 ? undefined : (first & 0x04) !== 0 };
    },
  },
  "2.5.29.17": {
    name: "list of alternative names",
    read(value) {
      const names = readAlternativeNames(value);
      return { names, handled: countOf(names) > 0 };
    },
  },
  "2.5.29.19": {
    name: "basic constraint",
    read(value: Elements) {
      const fields = value.enter();
      const [isCA, pathLength] = [fields.flag(), fields.has(TAG.integer) ? fields.number() : undefined];
      value.check((pathLength ?? 0) >= 0);
      return { isCA, pathLength };
    },
  },
  "2.5.29.30": {
    name: "name constraint",
    read(value) {
      const constraints = readConstraints(value);
      return { constraints, handled: !constraints.hasOthers };
    },
  },
  "2.5.29.31": {
    name: "CRL distribution point",
    read(value) {
      for (const names of value.enter().all((points) => points.enter().optional(0xa0)?.enter(0xa0)))
        while (names?.has(URI)) names.next();
      return {};
    },
  },
  "2.5.29.32": {
    name: "list of policies",
    read(value: Elements) {
      const policies = value.enter().all((each) => each.enter().oid(Infinity));
      value.check(new Set(policies).size === policies.length);
      return { policies };
    },
  },
  "2.5.29.33": {
    name: "policy mapping",
    read: (value) => ({
      policyMappings: value.enter().all((each) => {
        const pair = each.enter();
        return [pair.oid(Infinity), pair.oid(Infinity)] as const;
      }),
    }),
  },
  "2.5.29.35": {
    name: "authority key identifier",
    neverCritical: true,
    read: (value) => (value.enter().optional(0x80), {}),
  },
  "2.5.29.36": {
    name: "policy constraint",
    read(value) {
      const fields = value.enter();
      const [requirePolicy, inhibitMapping] = [0x80, 0x81].map((tag) =>
        fields.has(tag) ? fields.number(tag) : undefined,
      );
      return { requirePolicy, inhibitMapping };
    },
  },
  [EXTENDED_KEY_USAGE]: {
    name: "extended key usage",
    read: (value) => ({ usages: value.enter().all((each) => each.oid()) }),
  },
  "2.5.29.54": { name: "limit on anyPolicy", read: (value) => ({ inhibitAnyPolicy: value.number() }) },
  "1.3.6.1.5.5.7.1.1": {
    name: "authority information access",
    neverCritical: true,
    read(value) {
      for (const access of value.enter().all((each) => each.enter())) {
        access.oid();
        access.optional(URI);
      }
      return {};
    },
  },
};

export function readExtensions(list: Elements | undefined): Extensions {
  const [extensions, seen]: [Extensions, Set<string>] = [{}, new Set()];
  for (const fields of list?.all((each) => each.enter()) ?? []) {
    const [id, critical, { body }] = [fields.oid(), fields.flag(), fields.next(TAG.octets)];
    const kind = KINDS[id];
    const name = kind?.name ?? `extension ${id}`;
    refuseUnless(!seen.has(id), `has its ${name} twice`);
    refuseUnless(!(critical && kind?.neverCritical), `marks its ${name} as critical`);
    seen.add(id);
    const { handled = kind !== undefined, ...found } = kind?.read(new Elements(body, name)) ?? {};
    Object.assign(extensions, found, critical && !handled && { unhandled: name });
  }
  return extensions;
}
