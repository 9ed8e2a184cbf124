import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { KEY_BYTES, ROOT } from "./workspace.js";

/** The shell blocks of a page, each with the text of the block of output that follows it, if one does. */
export function blocksOf(page) {
  const fenced = [...readFileSync(`${ROOT}/${page}`, "utf8").matchAll(/^```(\w*)\n([^]*?)^```$/gm)];
  return fenced.flatMap(([, language, code], index) =>
    language === "sh" ? { code, shows: fenced[index + 1]?.[1] === "text" ? fenced[index + 1][2] : undefined } : [],
  );
}

const MARK = "--- the end of a block ---";
const squeezed = (text) => text.replace(/\s+/g, " ").trim();

/** Runs a page's blocks in one shell. Each must succeed, and print every line that the page shows for it. */
export async function follow(page, w) {
  const blocks = typeof page === "string" ? blocksOf(page) : page;
  // What a block leaves in the background must still be running at the end.
  const ending = 'for job in $(jobs -p); do sleep 3; kill "$job"; wait "$job"; done';
  const script = [
    "exec 2>&1",
    "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT",
    ...blocks.map(({ code }) => `${code}echo "${MARK}"`),
    ending,
  ];
  const { code, stdout } = await w.exec("bash", ["-euo", "pipefail", "-c", script.join("\n")]);
  expect(code, stdout.slice(-4000)).toBe(0);
  expect(stdout).not.toMatch(KEY_BYTES);
  const printed = stdout.split(MARK);
  for (const [index, { shows = "" }] of blocks.entries())
    for (const line of shows.split("\n")) expect(squeezed(printed[index]), printed[index]).toContain(squeezed(line));
}
