// How members' agents are found and reached.
import type { Expansion } from "./expansion.js";
import { ANY, DATA_KEY, DURATION, type Form, HTTPS_URL, NAMESPACE, OBJECT_NAME, pattern, TEXT } from "./fields.js";
import { listOf } from "./members.js";
import type { Outputs } from "./outputs.js";
import type { AgentHints, AgentRules } from "./spec.js";

const LEASE = pattern("a name with one *", /^[a-z0-9.-]*\*[a-z0-9.-]*$/, "The * stands for the member's name.");
const KUBELET_REFRESH = 90_000;

function secretHint(installers: readonly string[]): Form<string> {
  const parts = [NAMESPACE, OBJECT_NAME, DATA_KEY];
  const isPlace = (words: string[]): boolean =>
    words.length === parts.length && parts.every((form, index) => form.parse(words[index] ?? ""));
  return {
    what: "the place of an agent's kubeconfig",
    parse: (text) => (installers.includes(text) || isPlace(text.split("/")) ? text : undefined),
    remedy: () => `Write NAMESPACE/SECRET/KEY, or one of: ${installers.join(", ")}.`,
  };
}

export function expandAgents(expansion: Expansion, outputs: Outputs): AgentRules | undefined {
  const { root, fleet } = expansion;
  const entry = root.at("fleet").at("agents");
  const component = root.at("fleet").has("agents") ? expansion.reference(entry, "component", "components") : undefined;
  if (component === undefined) return undefined;
  const fields = root.at("components").at(component);
  if (!fields.has("each")) entry.fail(["component"], `${component} is not one for each member.`, "Give it each.");
  const secrets = entry.entries("secrets").map((each) => ({
    installer: each.name,
    name: each.need("name", TEXT),
    key: each.need("key", DATA_KEY),
    ownRights: each.flag("ownRights", false),
    needsContext: each.flag("needsContext", false),
    rewritten: each.flag("rewritten", false),
  }));
  const forms = { server: HTTPS_URL, secret: secretHint(secrets.map(({ installer }) => installer)), context: TEXT };
  const hintsFor = (member: string): AgentHints => {
    const own = entry.within(fleet.scopeOf(member));
    const hint = (key: keyof AgentHints): string | undefined =>
      own.get(key, ANY) ? own.get(key, forms[key]) : undefined;
    return { server: hint("server"), secret: hint("secret"), context: hint("context") };
  };
  // So that a bad one shows now, and not in the middle of a rotation.
  for (const member of ["", ...(fleet.ownVars.size > 0 ? fleet.members.keys() : [])]) hintsFor(member);
  const varOf = (key: keyof AgentHints): string => listOf(entry.at(key).raw);
  const flags = entry.at("flags");
  const delivery = entry.at("delivery");
  return {
    source: fleet.rules.source ?? entry.fail([], "it needs the objects that stand for members.", "Add fleet.source."),
    list: entry.need("var", TEXT),
    component,
    authority: fields.need("authority", TEXT),
    program: entry.need("program", TEXT),
    flags: {
      member: flags.need("member", TEXT),
      kubeconfig: flags.need("kubeconfig", TEXT),
      context: flags.get("context", TEXT),
    },
    lease: entry.need("lease", LEASE),
    heartbeats: entry.need("heartbeats", NAMESPACE),
    refresh: entry.get("refresh", DURATION) ?? KUBELET_REFRESH,
    secrets,
    delivery: entry.has("delivery")
      ? {
          template: outputs.template(delivery, delivery.need("template", TEXT)),
          condition: delivery.need("condition", TEXT),
          overwrite: delivery.pairs("overwrite", ANY),
          exists: delivery.list("exists", TEXT),
        }
      : undefined,
    hintsFor,
    hintVars: { server: varOf("server"), secret: varOf("secret"), context: varOf("context") },
  };
}
