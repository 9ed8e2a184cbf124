import { fail } from "../errors.js";
import { FOUND_MODE } from "../fleet/modes.js";
import { quote, suggest } from "../text/words.js";
import { expandAgents } from "./agents.js";
import { expandTrust } from "./authorities.js";
import { type Component, expandComponent, expandKubeconfig } from "./components.js";
import { expandApproval, expandEnrollment, expandSigners } from "./enrollment.js";
import { Expansion } from "./expansion.js";
import { CLUSTER, Fields, FILE_NAME, NAMESPACE, oneOf, pattern } from "./fields.js";
import { expandAccepted, expandAccess, expandAdoption, expandBundleTargets } from "./lifecycle.js";
import type { Profile } from "./load.js";
import { Fleet } from "./members.js";
import { Outputs } from "./outputs.js";
import { expandMigration, expandRewiring } from "./rewiring.js";
import { Scope } from "./scope.js";
import type { CertificateSpec, FleetRules, Spec } from "./spec.js";
import { expandUsers } from "./users.js";
import type { SetVars } from "./vars.js";
import { expandWorkloads } from "./workloads.js";

const INSTALL_NAME = { ...NAMESPACE, what: "a valid profile name" };
const VAR_NAME = pattern(
  "a valid var name",
  /^(?!(member|component)$)[A-Za-z][\w-]*$/,
  "Use letters, digits, '_' and '-'. member and component are reserved.",
);
const NO_VARS: SetVars = { values: new Map(), origins: new Map() };

/** The name is read before any var is known, since it says which state holds them. */
export function installName(profile: Profile): string {
  return new Fields(new Scope(profile, NO_VARS), []).check(["name"], profile.data.name as string, INSTALL_NAME);
}

function checkVariants(root: Fields): void {
  const [variants, declared] = [root.at("variants"), oneOf("a var of this profile", root.scope.names)];
  for (const selector of variants.keys()) {
    const choices = variants.at(variants.check([selector], selector, declared));
    for (const choice of choices.keys())
      for (const name of choices.at(choice).keys()) choices.check([choice, name], name, declared);
    const value = root.scope.fill(`\${${selector}}`, choices.path);
    if (!choices.keys().includes(value)) {
      const where = root.scope.set.origins.get(selector)?.() ?? choices.where();
      fail("var", `${selector} cannot be ${quote(value)}.`, suggest(value, choices.keys()), where);
    }
  }
}

export function expand(profile: Profile, vars: SetVars = NO_VARS): Spec {
  const root = new Fields(new Scope(profile, vars), []);
  for (const name of root.scope.names) root.check(["vars", name], name, VAR_NAME);
  checkVariants(root);
  const name = installName(profile);
  const expansion = new Expansion(root);
  const { authorities, keyPairs, switchedOff } = expandTrust(expansion, name);

  const components = root.entries("components").flatMap((entry): Component[] => {
    if (expansion.entryNamed(entry, "authority", "authorities") === undefined) return [];
    return expansion.fleet.copies(entry, "components").map((copy) => {
      const authority = expansion.reference(entry, "authority", "authorities", copy.member) ?? "";
      const source = authorities.get(authority)?.source;
      if (source?.kind === "mirror")
        entry.fail(["authority"], `${authority} is a mirror, which cannot sign.`, "Use another authority.");
      return { ...copy, certificate: expandComponent(expansion, copy, authority, source) };
    });
  });
  const servers = components.map(({ certificate }) => certificate).filter(({ role }) => role !== "client");
  const certificates = new Map<string, CertificateSpec>();
  const outputs = new Outputs(expansion, authorities);
  for (const component of components) {
    let { certificate } = component;
    if (component.fields.has("kubeconfig")) {
      const fields = component.fields.at("kubeconfig");
      const file = fields.get("file", FILE_NAME) ?? `${certificate.id.replace("/", ".")}.kubeconfig`;
      certificate = {
        ...certificate,
        kubeconfig: { ...expandKubeconfig(expansion, fields, certificate, servers), file },
      };
    }
    certificates.set(certificate.id, certificate);
    outputs.addComponent({ ...component, certificate }, servers);
  }
  for (const entry of root.entries("secrets")) outputs.addSecret(entry);
  for (const entry of root.entries("manifests")) outputs.addManifest(entry);
  const { rules: users, certificates: ofUsers } = expandUsers(
    expansion,
    { authorities, keyPairs, certificates },
    outputs,
  );
  for (const certificate of ofUsers) certificates.set(certificate.id, certificate);

  const defaults = root.at("defaults");
  const defaultCluster = defaults.get("cluster", CLUSTER) ?? "default";
  const all = outputs.all;
  const [enrollment, approval] = [expandEnrollment(expansion, outputs), expandApproval(expansion, authorities)];
  const signers = expandSigners(expansion, { authorities, certificates });
  const [bundleTargets, rewiring] = [expandBundleTargets(expansion), expandRewiring(expansion, all)];
  if (rewiring.jobs && all.some(({ kubeconfig }) => kubeconfig?.reload && !kubeconfig.standalone))
    root.fail(
      ["rewiring", "jobs"],
      "this installer's init containers and Jobs mount a kubeconfig as a single file, so it cannot name others beside it.",
      "Set standalone beside reload.",
    );
  return {
    name,
    defaultCluster,
    defaultNamespace: defaults.get("namespace", NAMESPACE) ?? "default",
    clusters: [
      ...new Set([
        defaultCluster,
        ...[
          ...all,
          ...bundleTargets,
          ...approval,
          ...signers,
          ...(users.isUsed ? [users] : []),
          ...[enrollment, expansion.fleet.rules.source].filter((part) => part !== undefined),
          ...[...authorities.values()].flatMap(({ source }) => ("cluster" in source ? source : [])),
        ]
          .map(({ cluster }) => cluster)
          .concat([...expansion.fleet.members.values()].flatMap(({ name, mode }) => (mode === FOUND_MODE ? name : [])))
          .sort(),
      ]),
    ],
    members: expansion.fleet.members,
    authorities,
    keyPairs,
    switchedOff,
    certificates,
    outputs: all,
    fleetAuthorities: root
      .entries("components")
      .flatMap((entry) => (entry.has("each") ? (expansion.entryNamed(entry, "authority", "authorities") ?? []) : [])),
    bundleTargets,
    workloads: expandWorkloads(expansion, rewiring),
    rewiring,
    migration: expandMigration(expansion, certificates),
    adoption: expandAdoption(expansion),
    access: expandAccess(expansion, ofUsers),
    accepted: expandAccepted(expansion),
    fleet: expansion.fleet.rules,
    agents: expandAgents(expansion, outputs),
    users,
    enrollment,
    approval,
    signers,
    warnings: [...profile.checkOverrides(), ...expansion.warnings],
  };
}

/** With the vars' defaults: it says where state lies, and the stored vars are in there. */
export function defaultClusterOf(profile: Profile): string {
  return new Fields(new Scope(profile, NO_VARS), ["defaults"]).get("cluster", CLUSTER) ?? "default";
}

export function fleetOf(profile: Profile): FleetRules {
  return new Fleet(new Fields(new Scope(profile, NO_VARS), [])).rules;
}
