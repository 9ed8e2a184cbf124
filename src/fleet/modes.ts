// What each mode of a member means. This file imports nothing, so every layer may read it.

interface Meaning {
  /** The sections whose `each` entries it gets, unless an entry lists its own `modes`. */
  readonly gets: readonly Section[];
  /** certgen needs a context for it, to write its Secrets. */
  readonly dialled: boolean;
  /** Who holds its agent's key: certgen, the member itself, or nobody, since it has no agent. */
  readonly keyHolder: "certgen" | "member" | "nobody";
}

export type Section = "components" | "secrets" | "manifests";

const MEANINGS = {
  pull: { gets: ["components", "secrets", "manifests"], dialled: true, keyHolder: "certgen" },
  attached: { gets: ["components", "secrets", "manifests"], dialled: false, keyHolder: "certgen" },
  offline: { gets: ["components", "secrets", "manifests"], dialled: false, keyHolder: "certgen" },
  joined: { gets: ["secrets", "manifests"], dialled: false, keyHolder: "member" },
  push: { gets: ["secrets"], dialled: false, keyHolder: "nobody" },
} as const satisfies Record<string, Meaning>;

export type Mode = keyof typeof MEANINGS;
export const MODES = Object.keys(MEANINGS) as [Mode, ...Mode[]];

export const DEFAULT_MODE: Mode = "pull";
/** Of a member whose agent certgen has found running, and keeps in the Secret that it already reads. */
export const FOUND_MODE: Mode = "attached";
/** Of a member that joins by request. */
export const JOINING_MODE: Mode = "joined";
/** Of a member whose object in the cluster says that it has no agent. */
export const AGENTLESS_MODE: Mode = "push";

export function traitsOfMode(mode: Mode = DEFAULT_MODE): Meaning {
  return MEANINGS[mode];
}

/** On the manifests of a member whose mode is `FOUND_MODE`, so that it is found again after state is lost. */
export const FOUND_ANNOTATION = "certgen/attached";
