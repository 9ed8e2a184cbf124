export interface PemBlock {
  readonly label: string;
  /** The block in canonical form, whatever its wrapping and indentation were. */
  readonly pem: string;
}

export interface Scan {
  readonly blocks: PemBlock[];
  /** The text between the blocks. */
  readonly rest: string;
  /** Whether a block began and never ended. */
  readonly truncated: boolean;
}

export function toPem(label: string, base64: string, headers = ""): string {
  return `-----BEGIN ${label}-----\n${headers}${base64.replace(/.{1,64}/g, "$&\n")}-----END ${label}-----\n`;
}

// The second form is "-----BEGIN" in base64, as kubeconfigs and caBundles embed it.
const MARKER = /-----(BEGIN|END) ([A-Z0-9 #]{1,40})-----|LS0tLS1CRUdJT[A-Za-z0-9+/]+={0,2}/g;
const HEADER = /^[ \t]*((?:Proc-Type|DEK-Info):.*)$/gm;

/** Finds PEM blocks in any text, plain or base64-encoded, in one pass. */
export function scanPem(text: string): Scan {
  const blocks: PemBlock[] = [];
  let [rest, consumed, truncated] = ["", 0, false];
  let open: { label: string; start: number; body: number } | undefined;
  for (const match of text.matchAll(MARKER)) {
    const [whole, edge, label = ""] = match;
    const end = match.index + whole.length;
    if (edge === "BEGIN") {
      truncated ||= open !== undefined;
      open = { label, start: match.index, body: end };
    } else if (edge === "END" && open?.label === label) {
      const body = text.slice(open.body, match.index);
      const headers = body.includes(":")
        ? [...body.matchAll(HEADER)].map(([, line = ""]) => `${line.trim()}\n`).join("")
        : "";
      const base64 = (headers ? body.replace(HEADER, "") : body).replace(/\\[nr]|\s+/g, "");
      blocks.push({ label, pem: toPem(label, base64, headers && `${headers}\n`) });
      rest += text.slice(consumed, open.start);
      [consumed, open] = [end, undefined];
    } else if (edge === undefined && open === undefined) {
      const inner = scanPem(Buffer.from(whole, "base64").toString("latin1"));
      for (const block of inner.blocks) blocks.push(block);
      truncated ||= inner.truncated;
      rest += text.slice(consumed, match.index);
      consumed = end;
    }
  }
  return { blocks, rest: rest + text.slice(consumed), truncated: truncated || open !== undefined };
}

export function isCertificateBlock(block: PemBlock): boolean {
  return block.label === "CERTIFICATE";
}

export function isPrivateKeyBlock(block: PemBlock): boolean {
  return block.label.endsWith("PRIVATE KEY");
}

export function isPublicKeyBlock(block: PemBlock): boolean {
  return block.label.endsWith("PUBLIC KEY");
}

export function isEncrypted(block: PemBlock): boolean {
  return block.pem.includes("ENCRYPTED");
}

export function base64(text: string): string {
  return Buffer.from(text).toString("base64");
}

/** The bytes of the first block. */
export function derOf(text: string): Buffer {
  return Buffer.from(scanPem(text).blocks[0]?.pem.replace(/-----.*-----/g, "") ?? "", "base64");
}
