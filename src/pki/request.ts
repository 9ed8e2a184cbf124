// Certificate signing requests (PKCS #10), written and read. Like x509.ts, import it only when there is work for it.
import "reflect-metadata";
import type { KeyObject } from "node:crypto";
import { Attributes, CertificationRequest, CertificationRequestInfo } from "@peculiar/asn1-csr";
import { AsnConvert } from "@peculiar/asn1-schema";
import * as asn1 from "@peculiar/asn1-x509";
import { Crypto } from "@peculiar/webcrypto";
import { cryptoProvider, Pkcs10CertificateRequest } from "@peculiar/x509";
import { fail } from "../errors.js";
import { decodeText, readBytes } from "../files/read.js";
import { Certificate } from "./certificate.js";
import { strictBlocks } from "./go/pem.js";
import { publicDer, readDerPublicKey, type SigningKey } from "./keys.js";
import { looksLikeDer } from "./lenient-input.js";
import { canonicalSan, type San } from "./names.js";
import { derOf, isPrivateKeyBlock, scanPem, toPem } from "./pem.js";
import {
  caFields,
  type CaIdentity,
  COMMON_NAME,
  distinguishedName,
  type Identity,
  ORGANIZATION,
  SAN_FIELDS,
  sanExtension,
  signatureAlgorithmOf,
} from "./x509.js";

// Checking a request is the one thing for which the X.509 library calls its provider.
cryptoProvider.set(new Crypto());

const EXTENSION_REQUEST = "1.2.840.113549.1.9.14";
const MAX_REQUEST_BYTES = 65_536;

export interface SigningRequest extends Omit<Identity, "role"> {
  readonly publicKey: KeyObject;
}

export function createRequest(identity: Identity, key: SigningKey): Promise<string> {
  return signRequest(distinguishedName(identity), sanExtension(identity.sans), key);
}

/** For a new CA, or for one that is to be signed again. A new one leaves its key identifier to the signer. */
export function createCaRequest(ca: CaIdentity | Certificate, key: SigningKey): Promise<string> {
  const [subject, encoded] = caFields(ca, key.publicKey);
  const extensions = encoded.map((each) => AsnConvert.parse(each, asn1.Extension));
  const isAsked = ({ extnID }: asn1.Extension): boolean =>
    ca instanceof Certificate || extnID !== asn1.id_ce_subjectKeyIdentifier;
  return signRequest(subject, extensions.filter(isAsked), key);
}

async function signRequest(subject: asn1.Name, extensions: asn1.Extension[], key: SigningKey): Promise<string> {
  const asked =
    extensions.length > 0
      ? [
          new asn1.Attribute({
            type: EXTENSION_REQUEST,
            values: [AsnConvert.serialize(new asn1.Extensions(extensions))],
          }),
        ]
      : [];
  const info = new CertificationRequestInfo({
    subject,
    subjectPKInfo: AsnConvert.parse(publicDer(key.publicKey), asn1.SubjectPublicKeyInfo),
    attributes: new Attributes(asked),
  });
  const signed = new CertificationRequest({
    certificationRequestInfo: info,
    signatureAlgorithm: signatureAlgorithmOf(key),
    signature: new Uint8Array(await key.sign(new Uint8Array(AsnConvert.serialize(info)))).buffer,
  });
  return toPem("CERTIFICATE REQUEST", Buffer.from(AsnConvert.serialize(signed)).toString("base64"));
}

function sansOf(extension: asn1.Extension): San[] {
  return [...AsnConvert.parse(extension.extnValue, asn1.SubjectAlternativeName)].map((name) => {
    const type = (["dns", "ip", "uri", "email"] as const).find((each) => name[SAN_FIELDS[each]] !== undefined);
    return type ? canonicalSan(type, name[SAN_FIELDS[type]] ?? "") : { type: "other", value: "a name of another type" };
  });
}

/** C, ST, L, street, postal code, OU and serial number. Beside CN and O, Go copies these and no others. */
const COPIED = [6, 8, 7, 9, 17, 11, 5].map((last) => `2.5.4.${last}`);

/** The request as Go reads it, and anything in it that a signer would pass over or that could be read in two ways. */
async function parse(der: Uint8Array<ArrayBuffer>): Promise<[SigningRequest, oddity: string | undefined] | string> {
  const { subject, subjectPKInfo, attributes } = AsnConvert.parse(der, CertificationRequest).certificationRequestInfo;
  const parts = [...subject].flatMap((part) => [...part]);
  const values = (type: string): string[] =>
    parts.filter((part) => part.type === type).map(({ value }) => value.toString());
  const [cn, o] = [values(COMMON_NAME), values(ORGANIZATION)];

  const extensions = [...attributes]
    .filter(({ type }) => type === EXTENSION_REQUEST)
    .flatMap(({ values: lists }) => lists.flatMap((list) => [...AsnConvert.parse(list, asn1.Extensions)]));
  // Signers take the usages from the request object, not from these.
  const harmless = ({ extnID, extnValue }: asn1.Extension): boolean =>
    [asn1.id_ce_subjectAltName, asn1.id_ce_keyUsage, asn1.id_ce_extKeyUsage, asn1.id_ce_subjectKeyIdentifier].includes(
      extnID,
    ) ||
    (extnID === asn1.id_ce_basicConstraints && !AsnConvert.parse(extnValue, asn1.BasicConstraints).cA);
  const odd = extensions.find((extension) => !harmless(extension));
  const publicKey = readDerPublicKey(Buffer.from(AsnConvert.serialize(subjectPKInfo)));
  if (publicKey === undefined) return "its public key is not valid";
  if (!(await new Pkcs10CertificateRequest(der).verify())) return "its signature is not valid";
  const request = {
    // Of two CNs, Go believes the last.
    cn: cn.at(-1) ?? "",
    o,
    others: COPIED.flatMap((type) => values(type).map((value) => [type, value] as const)),
    sans: extensions.filter(({ extnID }) => extnID === asn1.id_ce_subjectAltName).flatMap(sansOf),
    publicKey,
  };
  if (cn.length !== 1 || parts.length !== 1 + o.length)
    return [request, "its subject is not exactly one CN and some Os"];
  return [request, odd && `it asks for the extension ${odd.extnID}`];
}

const tryParsing = (der: Buffer): ReturnType<typeof parse> =>
  parse(new Uint8Array(der)).catch(() => "it cannot be parsed");

/** For approving: the request, with its signature checked, or else what is wrong or unusual in it. */
export async function readRequest(text: string): Promise<SigningRequest | string> {
  // Go passes over a block that it cannot read. With one plain block and nothing else, both of us see the same request.
  const plain =
    text.length <= MAX_REQUEST_BYTES &&
    /^\s*-----BEGIN CERTIFICATE REQUEST-----\r?\n[\w+/=\r\n]+-----END CERTIFICATE REQUEST-----\s*$/.test(text);
  if (!plain) return "it is not exactly one PEM certificate request";
  const parsed = await tryParsing(derOf(text));
  return typeof parsed === "string" ? parsed : (parsed[1] ?? parsed[0]);
}

/** For signing what someone has approved: only what Kubernetes' own signer would take from it. */
export async function readApprovedRequest(text: string): Promise<SigningRequest | string> {
  const [block] = strictBlocks(text);
  const parsed =
    block?.label === "CERTIFICATE REQUEST" ? await tryParsing(block.der) : "it is not a PEM certificate request";
  return typeof parsed === "string"
    ? parsed
    : { ...parsed[0], sans: parsed[0].sans.filter(({ type }) => type !== "other") };
}

/** The key of a request in a file that someone made, if its signature shows that they hold it. The rest is passed over. */
export async function readRequestedKey(file: string): Promise<KeyObject> {
  const bytes = readBytes(file, MAX_REQUEST_BYTES);
  const blocks = looksLikeDer(bytes) ? undefined : scanPem(decodeText(bytes, file)).blocks;
  const make =
    "Its owner makes one with: openssl req -new -newkey rsa:3072 -nodes -subj / -keyout user.key -out user.csr";
  if (blocks?.some(isPrivateKeyBlock))
    fail("file", "It holds a private key, which must stay with its owner.", make, file);
  const [block, second] = blocks?.filter(({ label }) => label.endsWith("CERTIFICATE REQUEST")) ?? [];
  if (blocks && (block === undefined || second)) fail("file", "It is not one certificate request.", make, file);
  const parsed = await tryParsing(block ? derOf(block.pem) : bytes);
  return typeof parsed === "string"
    ? fail("file", `The request is refused: ${parsed}.`, make, file)
    : parsed[0].publicKey;
}
