import { basename, dirname, isAbsolute, join } from "node:path";
import { bundledNames, bundledPath, isBundled, readBundled } from "../bundled.js";
import { fail } from "../errors.js";
import { followLinks, MIB, readTextIfPresent } from "../files/read.js";
import { quote, suggest } from "../text/words.js";
import { dig, digMapping, digText, isMapping, lineOf, type Mapping, parseMapping, type Path } from "../yaml/read.js";
import { checkShape } from "../yaml/shape.js";
import { profileSchema } from "./schema.js";

export const MAX_PROFILE_BYTES = 8 * MIB;
const MAX_EXTENDS = 16;
const USERS = "users";

interface Layer {
  readonly file: string;
  readonly text: string;
  readonly bundled: boolean;
  readonly data: Mapping;
  /** For each place in `data` that the file has elsewhere: that place, and where it is written. */
  readonly moved: readonly (readonly [Path, Path])[];
}

/** A profile with `extends` resolved, which still knows where each value was written. */
export class Profile {
  readonly data: Mapping;
  readonly file: string;
  readonly bundled: boolean;
  /** The list var of its users. Undefined if it has a var of the usual name for something else. */
  readonly usersVar: string | undefined;
  readonly #layers: readonly [Layer, ...Layer[]];

  constructor(layers: readonly [Layer, ...Layer[]]) {
    this.#layers = layers;
    this.file = layers[0].file;
    this.bundled = layers[0].bundled;
    const written = layers.map((layer) => layer.data).reduceRight(merge);
    const isTaken = dig(written, "vars", USERS) !== undefined;
    this.usersVar = digText(written, "users", "var") ?? (isTaken ? undefined : USERS);
    this.data = this.usersVar === undefined ? written : merge({ vars: { [this.usersVar]: [] } }, written);
  }

  #origin(path: Path): Layer {
    const layer = this.#layers.find(({ data }) => dig(data, ...path) !== undefined);
    return layer ?? this.#origin(path.slice(0, -1));
  }

  /** `file:line`. Slow: for errors only. */
  where(path: Path): string {
    const { file, text, moved } = this.#origin(path);
    const [at = [], written = []] = moved.find(([each]) => each.every((key, index) => key === path[index])) ?? [];
    return `${file}:${lineOf(text, [...written, ...path.slice(at.length)])}`;
  }

  /** Merging by key would take a misspelt name for a new one, and do nothing. Gives warnings for those that may be meant. */
  checkOverrides(): string[] {
    return this.#layers.slice(0, -1).flatMap(({ file, text, data }, index) => {
      const inherited = (section: string): string[] =>
        this.#layers.slice(index + 1).flatMap((base) => Object.keys(digMapping(base.data, section)));
      for (const section of Object.keys(data).filter((key) => key !== "vars")) {
        for (const [name, entry] of Object.entries(digMapping(data, section))) {
          if (!isMapping(entry) || Object.keys(entry).join() !== "enabled" || inherited(section).includes(name))
            continue;
          fail(
            "profile",
            `There is no ${quote(name)} in ${section} to switch on or off.`,
            suggest(name, inherited(section)),
            `${file}:${lineOf(text, [section, name])}`,
          );
        }
      }
      const used = (name: string): boolean =>
        this.#layers.some((layer) => ["${", "each: ", "per: "].some((head) => layer.text.includes(head + name)));
      return Object.keys(digMapping(data, "vars"))
        .filter((name) => !inherited("vars").includes(name) && !used(name))
        .map((name) => [name, suggest(name, inherited("vars"))] as const)
        .flatMap(([name, hint]) =>
          hint.startsWith("Did") ? `${file} adds the var ${name}, which no entry uses. ${hint}` : [],
        );
    });
  }

  /** A path that the profile names is relative to the file that names it. */
  resolve(path: Path, relative: string): string {
    return beside(this.#origin(path).file, relative);
  }
}

function beside(file: string, relative: string): string {
  return isAbsolute(relative) ? relative : join(dirname(file), relative);
}

/** Mappings merge by key. Anything else is replaced. */
function merge(base: Mapping, over: Mapping): Mapping {
  const merged = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(over)) {
    const under = merged.get(key);
    merged.set(key, isMapping(under) && (isMapping(value) || value === null) ? merge(under, value ?? {}) : value);
  }
  return Object.fromEntries(merged);
}

/** A derived var is a var like any other, and an installer's vars are a variant of the var `installer`. */
function withVarsGathered(written: Mapping): Pick<Layer, "data" | "moved"> {
  const derived = digMapping(written, "derived");
  const installers = Object.entries(digMapping(written, "migration", "installers")).flatMap(([name, installer]) =>
    dig(installer, "vars") === undefined ? [] : [[name, dig(installer, "vars")] as const],
  );
  const variants = installers.length > 0 ? { variants: { installer: Object.fromEntries(installers) } } : {};
  return {
    data: merge(merge(written, variants), "derived" in written ? { vars: derived } : {}),
    moved: [
      ...Object.keys(derived).map((name): [Path, Path] => [
        ["vars", name],
        ["derived", name],
      ]),
      ...installers.map(([name]): [Path, Path] => [
        ["variants", "installer", name],
        ["migration", "installers", name, "vars"],
      ]),
    ],
  };
}

function readLayer(name: string, path: string, from: Layer | undefined): Layer {
  // A local karmada.yaml that extends karmada.yaml means the bundled one.
  const itself = from !== undefined && (from.bundled || path === beside(from.file, basename(from.file)));
  const bundled = `profiles/${name}${name.endsWith(".yaml") ? "" : ".yaml"}`;
  const fallback = basename(name) === name && isBundled(bundled);
  const local = itself && fallback ? undefined : readTextIfPresent(path, MAX_PROFILE_BYTES);
  if (local === undefined && !fallback) {
    const remedy = `Give a file's path, or a bundled profile: ${bundledNames("profiles", ".yaml").join(", ")}.`;
    fail(
      "profile",
      `There is no profile ${quote(path)}.`,
      remedy,
      from && `${from.file}:${lineOf(from.text, ["extends"])}`,
    );
  }
  const file = local === undefined ? bundledPath(bundled) : path;
  const text = local ?? readBundled(bundled);
  const data = parseMapping(text, file, "one profile, starting with apiVersion: certgen/v1");
  const locate = (at: Path): string => `${file}:${lineOf(text, at)}`;
  checkShape(profileSchema, data, "profile", locate);
  return { file, text, ...withVarsGathered(data), bundled: local === undefined };
}

/** `directory` is where a relative name is looked for first. */
export function loadProfile(name: string, directory = "."): Profile {
  let layer = readLayer(name, isAbsolute(name) ? name : join(directory, name), undefined);
  const layers: [Layer, ...Layer[]] = [layer];
  while (typeof layer.data.extends === "string") {
    const parent = readLayer(layer.data.extends, beside(layer.file, layer.data.extends), layer);
    const cycle = layers.some(({ file }) => followLinks(file) === followLinks(parent.file));
    if (cycle || layers.length > MAX_EXTENDS) {
      const chain = [...layers, parent].map(({ file }) => file).join(" -> ");
      const message = cycle ? `extends forms a cycle: ${chain}.` : `extends goes deeper than ${MAX_EXTENDS} files.`;
      fail("profile", message, "Remove this extends.", `${layer.file}:${lineOf(layer.text, ["extends"])}`);
    }
    layers.push((layer = parent));
  }
  const profile = new Profile(layers);
  const examples = { apiVersion: "certgen/v1", kind: "Profile", name: "shop", authorities: "{main: {}}" };
  for (const [field, example] of Object.entries(examples)) {
    if (!(field in profile.data))
      fail("profile", `${field} is missing.`, `Add it, as in "${field}: ${example}".`, profile.where([]));
  }
  return profile;
}
