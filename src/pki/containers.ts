// PKCS#7 and PKCS#12 files, opened to plain PEM. The library is slow to load, so import this only for such a file.
import forge from "node-forge";
import { explain } from "../errors.js";
import { toPem } from "./pem.js";

const { asn1, pki } = forge;
type Node = forge.asn1.Asn1;

const parse = (der: Buffer): Node => asn1.fromDer(der.toString("binary"));
const childrenOf = (node: Node | undefined): Node[] => (Array.isArray(node?.value) ? node.value : []);
const pemOfNode = (label: string, node: Node): string => toPem(label, forge.util.encode64(asn1.toDer(node).getBytes()));

/** The library's own reader of these knows only RSA certificates, so they are taken from its syntax tree. */
export function openPkcs7(der: Buffer): string {
  const [signedData] = childrenOf(childrenOf(parse(der))[1]);
  const certificates = childrenOf(signedData).find(({ tagClass }) => tagClass === asn1.Class.CONTEXT_SPECIFIC);
  return childrenOf(certificates)
    .map((node) => pemOfNode("CERTIFICATE", node))
    .join("");
}

/** The library leaves as it is what it cannot decode, and for the rest it would write another algorithm than it read. */
function certificateIn({ cert, asn1: undecoded }: forge.pkcs12.Bag): Node {
  if (!cert) return undecoded;
  const [body, , signature] = childrenOf(pki.certificateToAsn1(cert));
  const algorithm = childrenOf(body).find(
    ({ tagClass, type }) => tagClass === asn1.Class.UNIVERSAL && type === asn1.Type.SEQUENCE,
  );
  return asn1.create(asn1.Class.UNIVERSAL, asn1.Type.SEQUENCE, true, [body, algorithm, signature] as Node[]);
}

/** Undefined if the passphrase does not open it. */
export function openPkcs12(der: Buffer, passphrase: string): string | undefined {
  let bags: forge.pkcs12.Bag[];
  try {
    bags = forge.pkcs12.pkcs12FromAsn1(parse(der), passphrase).safeContents.flatMap(({ safeBags }) => safeBags);
  } catch (error) {
    if (/password|decrypt/i.test(explain(error))) return undefined;
    throw error;
  }
  const pems = bags.map((bag) => {
    if (bag.type === pki.oids.certBag) return pemOfNode("CERTIFICATE", certificateIn(bag));
    return pemOfNode("PRIVATE KEY", bag.key ? pki.wrapRsaPrivateKey(pki.privateKeyToAsn1(bag.key)) : bag.asn1);
  });
  return pems.join("");
}
