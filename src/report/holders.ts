// Someone who can log in, or something that lets them: what a rotation locks out, or a leaked key may have left.
import { groupBy } from "../text/lists.js";

export interface Holder {
  readonly kind: "user" | "kubeconfig" | "certificate" | "token" | "binding" | "bound";
  readonly name: string;
  readonly detail: string;
}

export interface Holders {
  readonly found: readonly Holder[];
  /** What the list cannot show. */
  readonly unknown: readonly string[];
}

export const NO_HOLDERS: Holders = { found: [], unknown: [] };

const MOST_SHOWN = 50;
const NOUNS: Record<Holder["kind"], string> = {
  user: "user",
  kubeconfig: "kubeconfig",
  certificate: "certificate of",
  token: "token Secret",
  binding: "binding",
  bound: "perhaps",
};

export function holderLines(title: string, { found, unknown }: Holders): string[] {
  const lines = [...groupBy(found, ({ kind }) => kind)].flatMap(([kind, all]) => [
    ...all.slice(0, MOST_SHOWN).map(({ name, detail }) => `  ${NOUNS[kind]} ${name}: ${detail}`),
    ...(all.length > MOST_SHOWN ? [`  and ${all.length - MOST_SHOWN} more like these, which -o json lists`] : []),
  ]);
  return lines.length + unknown.length === 0
    ? []
    : [title, ...(lines.length > 0 ? lines : ["  nothing that was seen"]), ...unknown];
}

export function lockoutLines(lockouts: Holders): string[] {
  return holderLines("This rotation locks out:", lockouts);
}
