/** Map.groupBy, which Node 20 lacks. */
export function groupBy<T, Key>(items: Iterable<T>, key: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) {
    const group = groups.get(key(item)) ?? [];
    groups.set(key(item), group);
    group.push(item);
  }
  return groups;
}

/** The items of a comma list, trimmed, without empty ones. */
export function splitList(text: string): string[] {
  return text
    .split(",")
    .map((item) => item.trim())
    .filter((item) => item !== "");
}

export function sameSet(a: readonly string[], b: readonly string[]): boolean {
  const [first, second] = [new Set(a), new Set(b)];
  return first.size === second.size && a.every((item) => second.has(item));
}

/** A person reads this many rows, and wants a summary of more. */
export const MOST_ROWS = 40;

/** A short list gives a group for each item. In a long one, items that are alike share a group. */
export function summedUp<T>(items: readonly T[], likeness: (item: T) => unknown, most = MOST_ROWS): [T, ...T[]][] {
  if (items.length <= most) return items.map((item) => [item]);
  return [...groupBy(items, (item) => JSON.stringify(likeness(item))).values()] as [T, ...T[]][];
}
