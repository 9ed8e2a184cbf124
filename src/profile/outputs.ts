// The Secrets and other manifests that a profile asks for, and the path of each.
import { bundledNames, bundledPath, isBundled, readBundled } from "../bundled.js";
import { MIB, readTextIfPresent } from "../files/read.js";
import { FOUND_ANNOTATION, FOUND_MODE } from "../fleet/modes.js";
import { USER_ANNOTATION } from "../kube/objects.js";
import { RELOAD_TIME } from "../pki/certificate.js";
import { digest } from "../pki/digest.js";
import { span } from "../text/time.js";
import { quote } from "../text/words.js";
import { digMapping, digText } from "../yaml/read.js";
import { type Component, expandKubeconfig } from "./components.js";
import type { Expansion } from "./expansion.js";
import {
  ANY,
  CLUSTER,
  DATA_KEY,
  type Fields,
  type Form,
  LABEL_VALUE,
  METADATA_KEY,
  NAMESPACE,
  OBJECT_NAME,
  TEXT,
} from "./fields.js";
import { type Copy, listOf } from "./members.js";
import type { Scope } from "./scope.js";
import {
  type CertificateSpec,
  lineageOf,
  type OutputContent,
  type OutputSpec,
  type Spec,
  type Template,
  type UserSpec,
  type Where,
} from "./spec.js";
import { nameOf } from "./vars.js";

const SECRET_TEMPLATES = { ca: "ca", trust: "trust", keyPair: "key-pair" };
/** A file name has at most 255 bytes, and a temporary one needs a suffix. */
const MAX_STEM = 200;
/** In an expression that is no comment, and not as `@root` or `vars.root`. */
const NAMES_ROOT = /\{\{(?!~?!)[^{}]*?(?<![\w@."'-])(root|chain)(?![\w."'-])/;
const POD_LABEL: Form<string> = {
  what: "a label",
  parse(text) {
    const [key = "", value = ""] = text.split(/=(.*)/s);
    return METADATA_KEY.parse(key) && LABEL_VALUE.parse(value) !== undefined ? text : undefined;
  },
  remedy: () => "Write it as KEY or KEY=VALUE.",
};

function secretPath(cluster: string, namespace: string, name: string): string {
  const stem = name.length > MAX_STEM ? `${name.slice(0, MAX_STEM - 33)}_${digest(name)}` : name;
  return `${cluster}/${namespace}/${stem}.yaml`;
}

function checkReload(fields: Fields, { validity }: CertificateSpec, dials: boolean): void {
  if (!dials || (fields.get("template", TEXT) ?? "kubeconfig") !== "kubeconfig")
    fields.fail(["reload"], "only the template kubeconfig can name its files.", "Drop reload, or use that template.");
  if (validity < 2 * RELOAD_TIME)
    fields.fail(
      ["reload"],
      `a validity of ${span(validity)} is too short: a pod needs up to ${span(RELOAD_TIME)} to take a renewed certificate up.`,
      `Set a validity of at least ${span(2 * RELOAD_TIME)}.`,
    );
}

export class Outputs {
  readonly #byPath = new Map<string, { output: OutputSpec; entry: Fields }>();
  readonly #templates = new Map<string, Template>();
  readonly #vars = new Map<Scope, OutputSpec["vars"]>();

  constructor(
    private readonly expansion: Expansion,
    private readonly authorities: Spec["authorities"],
  ) {}

  get all(): OutputSpec[] {
    return [...this.#byPath.values()].map(({ output }) => output);
  }

  addComponent(component: Component, servers: readonly CertificateSpec[]): void {
    const { certificate } = component;
    const fields = component.fields.at("secret");
    const { mode } = this.expansion.fleet.members.get(component.member ?? "") ?? {};
    const isAgent = certificate.component === digText(this.expansion.root.raw, "fleet", "agents", "component");
    // Such an agent goes on reading the Secret that its installer made.
    if (fields.raw === "false" || (isAgent && mode === FOUND_MODE)) return;
    const dials = fields.has("server") || fields.get("template", TEXT) === "kubeconfig";
    const reload = fields.flag("reload", false);
    const standalone = fields.flag("standalone", false) && reload;
    if (reload) checkReload(fields, certificate, dials);
    const kubeconfig = dials
      ? {
          ...expandKubeconfig(this.expansion, fields, certificate, servers),
          ...(reload && { reload }),
          ...(standalone && { standalone }),
        }
      : undefined;
    const holds = { kind: "certificate", certificate, authority: kubeconfig?.trust ?? certificate.authority } as const;
    this.#addSecret(
      { ...component, fields },
      `${certificate.component}-cert`,
      dials ? "kubeconfig" : "tls",
      holds,
      kubeconfig,
    );
  }

  addSecret(entry: Fields): void {
    const [kind, second] = (["ca", "trust", "keyPair"] as const).filter((key) => entry.has(key));
    if (kind === undefined || second)
      entry.fail([], "it must hold one thing.", "Set exactly one of ca, trust and keyPair.");
    const section = kind === "keyPair" ? "keyPairs" : "authorities";
    if (this.expansion.entryNamed(entry, kind, section) === undefined) return;
    const isKeyless = kind === "ca" && !entry.flag("withKey", true);
    for (const copy of this.expansion.fleet.copies(entry, "secrets")) {
      const name = this.expansion.reference(entry, kind, section, copy.member) ?? "";
      const holds: OutputContent =
        kind === "keyPair" ? { kind, keyPair: name } : { kind: isKeyless ? "trust" : kind, authority: name };
      this.#addSecret(copy, entry.name, isKeyless ? "keyless-ca" : SECRET_TEMPLATES[kind], holds, undefined);
    }
  }

  addManifest(entry: Fields): void {
    if (entry.has("trust") && this.expansion.entryNamed(entry, "trust", "authorities") === undefined) return;
    for (const copy of this.expansion.fleet.copies(entry, "manifests")) {
      const authority = entry.has("trust") && this.expansion.reference(entry, "trust", "authorities", copy.member);
      const holds: OutputContent = authority ? { kind: "trust", authority } : { kind: "nothing" };
      const shared = this.#shared(copy, authority ? "trust-configmap" : undefined);
      // kubectl applies files in the order of their paths, so what members share comes before their own.
      const name = copy.item === undefined ? entry.name : `${entry.name}.${copy.item}`;
      const file = copy.member === undefined ? `_manifests/${name}` : `_members/${copy.member}.${entry.name}`;
      const path = `${shared.cluster}/${file}.yaml`;
      const { mode, name: member } = this.expansion.fleet.members.get(copy.member ?? "") ?? {};
      const annotations =
        mode === FOUND_MODE ? { ...shared.annotations, [FOUND_ANNOTATION]: member ?? "" } : shared.annotations;
      this.#add(copy.fields, {
        ...shared,
        annotations,
        kind: "manifest",
        path,
        name: entry.name,
        holds,
        kubeconfig: undefined,
        isOptional: entry.flag("optional", false),
      });
    }
  }

  /** `annotation` is what an adoption learns the user from. */
  addUser(section: Fields, { name, role, namespaces }: UserSpec, annotation: string, where: Where): void {
    const copy = { fields: section, member: undefined, item: name, vars: section.scope };
    const shared = this.#shared(copy, "user-access");
    // Names may differ in case alone, or have letters that a file system would change.
    const stem = /^[a-z0-9@._-]+$/.test(name) ? name : digest(name);
    this.#add(section, {
      ...shared,
      kind: "manifest",
      path: `${shared.cluster}/_manifests/user-access@${stem}.yaml`,
      name: "user-access",
      entry: "user-access",
      user: name,
      holds: { kind: "nothing" },
      kubeconfig: undefined,
      annotations: { ...shared.annotations, [USER_ANNOTATION]: annotation },
      vars: { role, namespaces },
      where,
    });
  }

  #addSecret(
    copy: Copy,
    fallback: string,
    template: string,
    holds: OutputContent,
    kubeconfig: OutputSpec["kubeconfig"],
  ): void {
    const name = copy.fields.get("name", OBJECT_NAME) ?? copy.fields.check([], fallback, OBJECT_NAME);
    const shared = this.#shared(copy, template);
    const withFiles = kubeconfig?.standalone ? "kubeconfig-standalone" : "kubeconfig-files";
    if (kubeconfig?.reload) Object.assign(shared, { template: this.template(copy.fields, withFiles) });
    const path = secretPath(shared.cluster, shared.namespace, name);
    this.#add(copy.fields, { ...shared, kind: "secret", path, name, holds, kubeconfig });
  }

  /** Only a template that names the root or the chain is given them, and changes with the authorities above. */
  #withLineage(entry: Fields, output: OutputSpec): OutputSpec {
    const { holds, template } = output;
    if (!("authority" in holds) || !NAMES_ROOT.test(template.source)) return output;
    const lineage = lineageOf(this.authorities, holds.authority);
    if (lineage.at(-1)?.includes("/"))
      entry.fail(
        ["template"],
        `it holds the root or the chain of ${holds.authority}, and the members have no root in common.`,
        "Add an authority with no each, and name it as signedBy of that one.",
      );
    const meshed = entry.list("meshed", POD_LABEL);
    return { ...output, holds: { ...holds, lineage }, meshed: meshed.length > 0 ? meshed : undefined };
  }

  #add(entry: Fields, given: OutputSpec): void {
    const output = this.#withLineage(entry, given);
    if (entry.has("meshed") && output.holds.lineage === undefined)
      entry.fail(["meshed"], "its template holds neither the root nor the chain.", "Use {{root}} there, or drop this.");
    // Two paths that differ only in case are one file on macOS and Windows.
    const other = this.#byPath.get(output.path.toLowerCase())?.entry;
    if (other) {
      const remedy =
        output.member === undefined ? "Give one of them another name." : "Put ${member} in its name or cluster.";
      const what = `${output.namespace}/${output.name} in ${output.cluster}`;
      entry.fail([], `${what} is also written by ${String(other.path[1])} (${other.where()}).`, remedy);
    }
    this.#byPath.set(output.path.toLowerCase(), { output, entry });
  }

  #shared(
    { fields, member, item, vars }: Copy,
    template: string | undefined,
  ): Omit<OutputSpec, "kind" | "path" | "name" | "holds" | "kubeconfig"> {
    const defaults = this.expansion.defaults(fields);
    return {
      cluster: fields.get("cluster", CLUSTER) ?? member ?? defaults.get("cluster", CLUSTER) ?? "default",
      namespace: fields.get("namespace", NAMESPACE) ?? defaults.get("namespace", NAMESPACE) ?? "default",
      entry: String(fields.path[1]),
      member,
      item,
      dataKey: fields.get("dataKey", DATA_KEY) ?? (template === "kubeconfig" ? "kubeconfig" : "ca.crt"),
      template: this.template(fields, fields.get("template", TEXT) ?? template ?? fields.need("template", TEXT)),
      labels: { ...defaults.pairs("labels", LABEL_VALUE), ...fields.pairs("labels", LABEL_VALUE) },
      annotations: { ...defaults.pairs("annotations", ANY), ...fields.pairs("annotations", ANY) },
      vars: this.#varsOf(vars),
      where: () => fields.where(),
    };
  }

  /** Lists of members and users are left out, so that a new member changes no other member's manifests. So is what only members set. */
  #varsOf(scope: Scope): OutputSpec["vars"] {
    const known = this.#vars.get(scope);
    if (known) return known;
    const entries = ["components", "secrets", "manifests"].flatMap((key) =>
      Object.values(digMapping(scope.profile.data, key)),
    );
    const lists = entries.flatMap((entry) => digText(entry, "each") ?? digText(entry, "per") ?? []).map(listOf);
    lists.push(digText(scope.profile.data, "fleet", "agents", "var") ?? "", scope.profile.usersVar ?? "");
    const vars = Object.fromEntries(
      scope.names
        .filter((name) => !lists.includes(name) && !(this.expansion.fleet.ownVars.has(name) && scope.lacks(name)))
        .map((name) => {
          const value = scope.lookup(name, ["vars", name]);
          return [name, typeof value === "string" ? value : value.map(nameOf)];
        }),
    );
    this.#vars.set(scope, vars);
    return vars;
  }

  /** A name with no extension is a bundled template; anything else is a file beside the profile. */
  template(fields: Fields, name: string): Template {
    const bundled = /^[\w-]+(\/[\w-]+)?$/.test(name);
    const key = bundled ? name : fields.scope.profile.resolve([...fields.path, "template"], name);
    let template = this.#templates.get(key);
    if (template === undefined) {
      const path = `templates/${name}.hbs`;
      const text = !bundled ? readTextIfPresent(key, MIB) : isBundled(path) ? readBundled(path) : undefined;
      if (text === undefined) {
        const names = bundledNames("templates", ".hbs").map((entry) => entry.replace(".hbs", ""));
        fields.fail(
          ["template"],
          `there is no template ${quote(key)}.`,
          `Give a path with its extension, or one of: ${names.join(", ")}.`,
        );
      }
      template = { file: bundled ? bundledPath(path) : key, source: text, digest: digest(text) };
      this.#templates.set(key, template);
    }
    return template;
  }
}
