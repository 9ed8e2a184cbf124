import { closest, distance } from "fastest-levenshtein";

/** Someone else's text inside a message: quoted, escaped and of bounded length. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 300 ? `${text.slice(0, 60)}…` : text);
}

/** Shows control and direction characters as escapes, so that text cannot steer a terminal or forge a line. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** The first few of a list, and a count of the rest. */
export function some(items: Iterable<string>, most = 8): string {
  const all = [...items];
  return all.length > most ? `${all.slice(0, most).join(", ")} and ${all.length - most} more` : all.join(", ");
}

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/** The remedy for an unknown name: the nearest valid one, or else the choices. */
export function suggest(name: string, valid: Iterable<string>): string {
  const names = [...valid];
  if (names.length === 0) return "None is defined.";
  const typed = name.slice(0, 100);
  // A name whose last words were left off, as karmada-scheduler for karmada-scheduler-config, is nearer than any typo.
  const [longer] = names.filter((other) => other.startsWith(`${typed}-`)).sort((a, b) => a.length - b.length);
  const nearest = names.find((other) => other.toLowerCase() === typed.toLowerCase()) ?? longer ?? closest(typed, names);
  const near =
    nearest === longer || distance(typed.toLowerCase(), nearest.toLowerCase()) <= Math.max(2, typed.length / 2);
  return near ? `Did you mean ${quote(nearest)}?` : `Use one of: ${some(names, 16)}.`;
}

/** Whether a name fits a pattern in which `*` stands for any text. */
export function matches(pattern: string, name: string): boolean {
  const [first = "", ...rest] = pattern.split("*");
  const last = rest.pop();
  if (last === undefined) return pattern === name;
  if (!name.startsWith(first)) return false;
  let at = first.length;
  for (const part of rest) {
    at = name.indexOf(part, at);
    if (at < 0) return false;
    at += part.length;
  }
  return name.length - last.length >= at && name.endsWith(last);
}

/** A word that a POSIX shell reads back unchanged. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/** Orders text the same way in every locale. */
export function byText(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}
