// A certificate as Go's x509.ParseCertificate reads it, from Go 1.24 on with its default settings.
import { checkPublicKey, readScheme, type Scheme } from "./algorithms.js";
import { Elements, Refusal, refuseUnless, TAG } from "./der.js";
import { EXTENDED_KEY_USAGE, type Extensions, readExtensions } from "./extensions.js";
import { readName } from "./names.js";

export interface GoCertificate extends Lifetime, Readonly<Extensions> {
  readonly der: Buffer;
  readonly version: number;
  /** As encoded. */
  readonly subject: Buffer;
  readonly issuer: Buffer;
  readonly spki: Buffer;
  readonly scheme: Scheme;
  readonly signed: Buffer;
  readonly signature: Buffer;
}

const TIMES: Record<number, RegExp> = {
  [TAG.utcTime]: /^(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)?(Z|[+-](?!0000)\d{4})$/,
  [TAG.generalizedTime]: /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(Z|[+-](?!0000)\d{4})$/,
};

function readTime(validity: Elements): number {
  const { tag, body } = validity.next();
  const [, digits = "", month, day, hour, minute, second = "00", zone = ""] =
    TIMES[tag]?.exec(body.toString("latin1")) ?? [];
  const year = digits.length === 2 ? `${digits < "50" ? 20 : 19}${digits}` : digits;
  const local = `${[year, month, day].join("-")}T${[hour, minute, second].join(":")}`;
  const time = Date.parse(local + zone.replace(/\d\d$/, ":$&"));
  // JavaScript would take the 30th of February for a day in March.
  validity.check(!Number.isNaN(time) && new Date(`${local}Z`).toISOString().startsWith(local));
  return time;
}

function read(der: Buffer): GoCertificate {
  const outer = new Elements(der, "encoding");
  const parts = outer.enter();
  const [body, algorithm, signature] = [parts.next(TAG.sequence), parts.next(TAG.sequence), parts.bits()];
  refuseUnless(outer.isEmpty, "has data after its end");
  const fields: Elements = new Elements(body.body, "encoding");
  const version = (fields.optional(0xa0)?.number() ?? 0) + 1;
  refuseUnless(version >= 1 && version <= 3, "has an unknown version");
  refuseUnless(
    new Elements(fields.next(TAG.integer).whole, "serial number").integer() >= 0n,
    "has a negative serial number",
  );
  refuseUnless(fields.next(TAG.sequence).body.equals(algorithm.body), "names two different signature algorithms");
  const issuer = readName(fields, "issuer");
  const validity = fields.enter(TAG.sequence, "date");
  const [notBefore, notAfter, subject, key] = [
    readTime(validity),
    readTime(validity),
    readName(fields, "subject"),
    fields.next(TAG.sequence),
  ];
  checkPublicKey(new Elements(key.body, "public key"));
  for (const uniqueId of version > 1 ? [0x81, 0x82] : []) fields.optional(uniqueId);
  return {
    ...readExtensions(version === 3 ? fields.optional(0xa3)?.enter(TAG.sequence, "extension") : undefined),
    ...{ der, version, subject, issuer, notBefore, notAfter, signature },
    spki: key.whole,
    scheme: readScheme(new Elements(algorithm.body, "signature algorithm")),
    signed: body.whole,
  };
}

/** The certificate, or why Go refuses it. That continues "it …". */
export function parseAsGo(der: Buffer): GoCertificate | string {
  try {
    return read(der);
  } catch (error) {
    if (error instanceof Refusal) return error.message;
    throw error;
  }
}

/** The extended key usages of a certificate that Go refuses for another reason. None, if those cannot be read either. */
export function usagesIn(der: Buffer): string[] | undefined {
  try {
    const fields = new Elements(der, "")
      .enter()
      .enter()
      .all((each) => each.next());
    const list = fields.find(({ tag }) => tag === 0xa3);
    const extensions = list ? new Elements(list.body, "").enter().all((each) => each.enter()) : [];
    const usages = extensions.find((each) => each.oid() === EXTENDED_KEY_USAGE);
    usages?.flag();
    return usages
      ?.enter(TAG.octets)
      .enter()
      .all((each) => each.oid());
  } catch (error) {
    if (error instanceof Refusal) return [];
    throw error;
  }
}

/** One from before version 3 cannot say whether it is a CA, and is taken as one wherever it is trusted. */
export function maySign({ version, isCA, signsCertificates }: GoCertificate): boolean {
  return (isCA ?? version < 3) && signsCertificates !== false;
}

export interface Lifetime {
  readonly notBefore: number;
  readonly notAfter: number;
}
