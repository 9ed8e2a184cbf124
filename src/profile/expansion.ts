// What the parts of one profile share while it is expanded to a Spec.
import { KEY_TYPES, type KeyType } from "../pki/keys.js";
import { CLUSTER, type Fields, type Form, oneOf } from "./fields.js";
import { Fleet } from "./members.js";

const KEY_TYPE = oneOf("a key type", KEY_TYPES);

type Section = "authorities" | "keyPairs" | "components";
const NOUNS: Record<Section, string> = {
  authorities: "an authority",
  keyPairs: "a key pair",
  components: "a component",
};

export class Expansion {
  readonly fleet: Fleet;
  readonly warnings = new Set<string>();
  readonly #enabled = new Map<Section, Set<string>>();

  constructor(readonly root: Fields) {
    this.fleet = new Fleet(root);
  }

  /** The entry if it sets this field, or else the profile's defaults, seen with the entry's vars. */
  inherited(entry: Fields, key: string): Fields {
    return entry.has(key) ? entry : this.defaults(entry);
  }

  defaults(entry: Fields): Fields {
    return this.root.at("defaults").within(entry.scope);
  }

  clusterOf(entry: Fields): string {
    return this.inherited(entry, "cluster").get("cluster", CLUSTER) ?? "default";
  }

  keyTypeOf(entry: Fields): KeyType {
    return this.inherited(entry, "key").get("key", KEY_TYPE) ?? "ecdsa-p256";
  }

  nameIn(section: Section): Form<string> {
    return oneOf(`${NOUNS[section]} of this profile`, this.root.at(section).keys());
  }

  /** The name that a field refers to. Undefined if that entry is switched off, which takes its users with it. */
  entryNamed(entry: Fields, key: string, section: Section): string | undefined {
    const enabled = this.#enabled.get(section) ?? new Set(this.root.entries(section).map(({ name }) => name));
    this.#enabled.set(section, enabled);
    const name = entry.need(key, this.nameIn(section));
    return enabled.has(name) ? name : undefined;
  }

  /** The same, but of an authority with `each` it gives this member's. */
  reference(entry: Fields, key: string, section: Section, member?: string): string | undefined {
    const name = this.entryNamed(entry, key, section);
    if (name === undefined || section !== "authorities" || !this.root.at(section).at(name).has("each")) return name;
    const list = this.root.at(section).at(name);
    if (member === undefined || !this.fleet.isListedIn(list, member))
      entry.fail(
        [key],
        `${name} has a CA for each member, and this is ${member === undefined ? "no member's" : `for ${member}, which has none`}.`,
        `Give this entry the same each as ${name}, or name another authority.`,
      );
    return `${name}/${member}`;
  }
}
