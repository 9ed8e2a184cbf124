// The library's syntax trees hold no comments, and some carry meaning, such as Flux's markers for image updates. So each
// is noted by the scalar beside it, and put back where that scalar is printed.
import * as yaml from "js-yaml";

export interface Comments {
  /** On lines of their own, above the scalar. */
  readonly above: string[];
  /** At the end of its line. */
  readonly after: string[];
}

interface Placed {
  readonly node: yaml.Node;
  readonly start: number;
  readonly end: number;
}

function scalarsOf(tree: yaml.Node): yaml.Node[] {
  if (tree.kind === "mapping") return tree.items.flatMap(({ key, value }) => [key, value].flatMap(scalarsOf));
  return tree.kind === "sequence" ? tree.items.flatMap(scalarsOf) : tree.kind === "scalar" ? [tree] : [];
}

/** Where each scalar of a tree lies in its text. An empty one lies nowhere. */
function placesOf(text: string, tree: yaml.Node): Placed[] {
  const events = yaml.parseEvents(text, {}).filter((event) => event.type === yaml.EVENT_ID.SCALAR);
  return scalarsOf(tree).flatMap((node, index) => {
    const { valueStart: start = -1, valueEnd: end = -1 } = events[index] ?? {};
    return start < 0 ? [] : { node, start, end };
  });
}

/** Those inside one document, by scalar, and those below it. Between two scalars, a `#` after a space can only begin one. */
export function commentsIn(text: string, tree: yaml.Node): { beside: Map<yaml.Node, Comments>; below: string[] } {
  const places = placesOf(text, tree);
  const beside = new Map(places.map(({ node }): [yaml.Node, Comments] => [node, { above: [], after: [] }]));
  const below: string[] = [];
  for (const [index, { node, end }] of places.entries()) {
    const next = places[index + 1];
    const lines = text.slice(end, next?.start).split("\n");
    for (const [number, line] of lines.entries()) {
      const [comment] = /(?<=^|\s)#.*/.exec(line) ?? [];
      const isOnItsLine = number === 0 && text[end - 1] !== "\n";
      const list = isOnItsLine ? beside.get(node)?.after : next ? beside.get(next.node)?.above : below;
      if (comment) list?.push(comment);
    }
  }
  return { beside, below };
}

/** `text` is the printed `tree`. The comments of a scalar that has gone are gone with it. */
export function withComments(
  text: string,
  tree: yaml.Node,
  commentsOf: (scalar: yaml.Node) => Comments | undefined,
): string {
  const places = placesOf(text, tree);
  let [at, next] = [0, 0];
  let pending: string[] = [];
  const lines = text.split(/(?<=\n)/).map((line) => {
    const [start, end] = [at, (at += line.length)];
    // No comment can stand inside a scalar of several lines.
    const startsInside = (places[next - 1]?.end ?? 0) > start || places[next]?.start === start;
    const above: string[] = [];
    for (let place = places[next]; place && place.start < end; place = places[++next]) {
      const comments = commentsOf(place.node);
      (startsInside && /^\s/.test(line) ? pending : above).push(...(comments?.above ?? []));
      pending.push(...(comments?.after ?? []));
    }
    const endsInside = (places[next - 1]?.end ?? 0) >= end;
    const after = endsInside ? [] : pending;
    if (!endsInside) pending = [];
    const [indent = ""] = /^ */.exec(line) ?? [];
    const own = after.length > 0 ? `${line.trimEnd()} ${after.join(" ")}\n` : line;
    return above.map((comment) => `${indent}${comment}\n`).join("") + own;
  });
  return lines.join("");
}
