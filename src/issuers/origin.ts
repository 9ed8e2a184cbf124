// An authority's origin as the profile gives it, and as state recorded it.
import { basename } from "node:path";
import { describeRef } from "../kube/objects.js";
import type { AuthoritySpec } from "../profile/spec.js";
import type { Origin, Trust } from "../state/state.js";

export function originOf(source: AuthoritySpec["source"]): Origin {
  switch (source.kind) {
    case "own":
    case "import":
      return { kind: source.kind, source: undefined };
    case "signer":
      // The rest of the file's path depends on where certgen is run from.
      return {
        kind: "signer",
        source: `${source.name} in ${source.cluster}${source.ca ? `, with ${basename(source.ca)}` : ""}`,
      };
    case "mirror":
      return { kind: "mirror", source: `${source.key} of ${describeRef(source.ref)} in ${source.cluster}` };
  }
}

/** Whether its CA is one that certgen signs with and rotates, as opposed to one that someone else does. */
export function isLocalCa({ kind }: Pick<Origin, "kind">): boolean {
  return kind === "own" || kind === "import";
}

/** A CA of ours stays what it is when the profile starts or stops importing it. */
export function isSameOrigin(recorded: Origin, wanted: Origin): boolean {
  if (recorded.kind === "unknown") return true;
  return isLocalCa(recorded) ? isLocalCa(wanted) : recorded.kind === wanted.kind && recorded.source === wanted.source;
}

/** Where the CA that signs now comes from. `wanted` stands in if state does not say. */
export function activeOrigin(held: Partial<Origin> & Pick<Trust, "rotation">, wanted: Origin): Origin {
  if (held.rotation?.stage === "issue" && held.rotation.successor) return held.rotation.successor;
  return held.kind === undefined || held.kind === "unknown" ? wanted : { kind: held.kind, source: held.source };
}

export function describeOrigin({ kind, source = "" }: Origin): string {
  const texts = {
    own: "a CA of its own",
    import: "an imported CA",
    signer: `the signer ${source}`,
    mirror: `a mirror of ${source}`,
    unknown: "a CA whose key state lacks",
  };
  return texts[kind];
}
