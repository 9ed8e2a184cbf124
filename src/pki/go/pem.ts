// The PEM blocks that Go's encoding/pem finds in a text. It passes over a damaged block without a word.

export interface StrictBlock {
  readonly label: string;
  readonly hasHeaders: boolean;
  readonly der: Buffer;
}

const isBase64 = (text: string): boolean => text.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(text);

/** As Go's base64 reads it, which skips only line ends. */
export function strictBase64(text: string): Buffer | undefined {
  const bare = text.replace(/[\r\n]/g, "");
  return isBase64(bare) ? Buffer.from(bare, "base64") : undefined;
}

/** The lines of a block, from its BEGIN to its END. */
function blockOf([first = "", ...others]: readonly string[]): StrictBlock | undefined {
  const label = /^-----BEGIN (.*)-----$/s.exec(first)?.[1];
  const body = others.slice(0, -1);
  const start = body.findIndex((line) => !line.includes(":"));
  if (label === undefined || others.at(-1) !== `-----END ${label}-----` || (start < 0 && body.length > 0))
    return undefined;
  const der = strictBase64(body.slice(start).join("").replace(/[ \t]/g, ""));
  return der && { label, hasHeaders: start > 0, der };
}

function trimmed(line: string, isLast: boolean): string {
  let end = !isLast && line.endsWith("\r") ? line.length - 1 : line.length;
  while (line[end - 1] === " " || line[end - 1] === "\t") end--;
  return line.slice(0, end);
}

export function strictBlocks(text: string): StrictBlock[] {
  const [blocks, lines] = [[] as StrictBlock[], text.split("\n")];
  let open: string[] | undefined;
  for (const [index, line] of lines.entries()) {
    // A marker that does not start its line spoils the block around it too.
    if (line.includes("-----BEGIN ") && !line.startsWith("-----END "))
      open = line.lastIndexOf("-----BEGIN ") === 0 ? [] : undefined;
    open?.push(trimmed(line, index === lines.length - 1));
    if (!line.startsWith("-----END ")) continue;
    const block = open && blockOf(open);
    if (block) blocks.push(block);
    open = undefined;
  }
  return blocks;
}
