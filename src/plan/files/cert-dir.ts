// The certificate folder as it is, against the files as they will be.
import { basename, dirname, join } from "node:path";
import { TEMPORARY } from "../../files/temporary.js";
import { digest } from "../../pki/digest.js";
import type { CertDirListing } from "../../sinks/cert-dir.js";
import type { RenderedOutputs } from "../../sinks/product.js";
import { ledgerText } from "../../state/ledger.js";
import { lastRemoval } from "../../state/removals.js";
import type { State } from "../../state/state.js";
import { some } from "../../text/words.js";
import { type FolderPlan, removal, writeFile } from "./out-dir.js";

/** Someone else's copy of the same PEM may differ in its line endings. */
const isSamePem = (a: string, b: string): boolean => a.replace(/\s/g, "") === b.replace(/\s/g, "");

const isPublic = (name: string): boolean => /\.(crt|pub)$/.test(name);

const pairOf = (name: string): string => name.replace(/\.(crt|key|pub)$/, ".");

export interface CertDirPlan extends FolderPlan {
  readonly counts: { readonly written: number; readonly removed: number };
}

export function planCertDir(
  listing: CertDirListing,
  state: State,
  texts: ReadonlyMap<string, string | undefined>,
): CertDirPlan {
  const { root, files, entries, ignored, only, layout } = listing;
  const ledger = listing.ledger?.install === state.id ? listing.ledger : undefined;
  const known = new Map(Object.entries(ledger?.files ?? {}));
  const isOurFile = (name: string): boolean =>
    files.has(name) && known.get(name)?.includes(digest(files.get(name) ?? "")) === true;
  const isForeign = (name: string): boolean => {
    const [held = "", text] = [files.get(name), texts.get(name)];
    return (
      listing.obstacles.has(name) || (text !== undefined && held !== "" && !isOurFile(name) && !isSamePem(held, text))
    );
  };
  const foreign = [...texts.keys()].filter(isForeign);
  const skipped = listing.isRemembered ? foreign : [];
  // A new key beside an old certificate would be of no use, so the two are left alone together.
  const frozen = new Set(skipped.map(pairOf));
  const wanted = new Map([...texts].map(([name, text]) => [name, frozen.has(pairOf(name)) ? undefined : text]));
  const writes = new Set(
    [...wanted].flatMap(([name, text]) => (text === undefined || text === files.get(name) ? [] : name)),
  );
  const gone = [...known.keys()].filter((name) => !wanted.has(name) && isOurFile(name));
  const emptied = new Set(gone.map(dirname).filter((folder) => folder !== "."));

  const digestsOf = (name: string, product: RenderedOutputs): string[] => {
    if (wanted.get(name) === undefined) return known.get(name) ?? [];
    const held = files.get(name) ? [digest(files.get(name) ?? "")] : [];
    return writes.has(name) ? [digest(product.pemFile(name)), ...held] : held;
  };
  const nextLedger = (product: RenderedOutputs): string =>
    ledgerText({
      install: state.id,
      revision: writes.size > 0 || ledger === undefined ? state.revision : ledger.revision,
      removal: gone.length > 0 ? lastRemoval(state) : ledger?.removal,
      only,
      layout,
      files: Object.fromEntries([...wanted.keys()].map((name) => [name, digestsOf(name, product)])),
    });

  const isChosenAnew = JSON.stringify([only, layout]) !== JSON.stringify([ledger?.only, ledger?.layout]);
  const changing = writes.size + gone.length > 0 || ledger === undefined || isChosenAnew;
  const ignore = join(root, ".gitignore");
  const rules = entries.length === 0 ? "*\n" : "*.key\n*.kubeconfig\n";
  const exposed = changing && ignored !== undefined && !/^\*(\.key)?$/m.test(ignored);
  const openKeys = listing.open.filter((name) => !isPublic(name) && wanted.has(name) && !writes.has(name));
  return {
    changes: [
      ...[...gone, ...entries.filter((name) => name.endsWith(TEMPORARY))].map((name) => removal(join(root, name))),
      ...[...emptied].map((folder) => ({ kind: "remove-empty-folder", path: join(root, folder) }) as const),
      ...(changing && ignored === undefined ? [writeFile(ignore, 0o644, () => rules)] : []),
      ...(changing ? [writeFile(listing.ledgerFile, 0o600, nextLedger)] : []),
      ...[...writes].map((name) =>
        writeFile(join(root, name), isPublic(name) ? 0o644 : 0o600, (product) => product.pemFile(name)),
      ),
    ],
    counts: { written: writes.size, removed: gone.length },
    inTheWay: (listing.isRemembered ? [] : foreign).map((name) => ({ path: join(root, name), kind: "file" })),
    warnings: [
      ...(exposed ? [`${ignore} does not ignore the keys written there. Add *.key and *.kubeconfig to it.`] : []),
      ...(openKeys.length > 0
        ? [`In ${root}, the mode of ${some(openKeys, 4)} lets every user read a private key. Close it with chmod o-r.`]
        : []),
      ...skipped.map((name) => {
        const partner = ["crt", "key", "pub"]
          .map((ending) => pairOf(name) + ending)
          .find((each) => each !== name && texts.has(each));
        const too = partner === undefined ? "" : `, nor is ${basename(partner)}`;
        return `${join(root, name)} has been edited, so it is not kept up to date${too}. Delete it to get a new one.`;
      }),
    ],
  };
}
