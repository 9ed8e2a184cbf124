// Which installer made the install, under what name, and where.
import { fail } from "../../errors.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import { describeRef, installOf, type KubeObject, refOf, secretRef } from "../../kube/objects.js";
import type { Install } from "../install.js";
import type { Snapshot } from "../../plan/facts.js";
import { FINDINGS, type FoundVar, type InstallerSpec, type MigrationSpec, type Spec } from "../../profile/spec.js";
import { describeVars, type VarValue } from "../../profile/vars.js";
import { shellWord, some } from "../../text/words.js";
import { mountsOf } from "../../workloads/analysis/mounts.js";
import { apiRuleOf, programOf } from "../../workloads/analysis/programs.js";
import { selects } from "../../workloads/analysis/rollout-status.js";
import { ownSecretsOf } from "../../workloads/rewiring/rewire.js";
import { dig } from "../../yaml/read.js";

/** Values for the vars of `migration.vars`. */
export type Findings = Partial<Record<FoundVar, string | undefined>>;

export interface Located {
  /** With the vars that say so. */
  readonly install: Install;
  readonly vars: Record<string, string>;
  /** The workload of its API. */
  readonly anchor: KubeObject;
}

export function migrationOf({ migration, name }: Spec): MigrationSpec {
  return (
    migration ??
    fail(
      "profile",
      `The profile ${name} does not say how to migrate an install.`,
      "Add a migration section, or use karmada.yaml.",
    )
  );
}

export function varsFor(spec: Spec, findings: Findings): Record<string, string> {
  const { vars } = migrationOf(spec);
  return Object.fromEntries(
    FINDINGS.flatMap((what) => {
      const [name, value] = [vars[what], findings[what]];
      return name !== undefined && value !== undefined ? [[name, value]] : [];
    }),
  );
}

async function fits(api: Api, spec: Spec, anchor: KubeObject): Promise<boolean> {
  const [{ labels, dataKey }, rule] = [migrationOf(spec).installer, apiRuleOf(spec)];
  const known = [...spec.rewiring.secrets, ...(rule ? ownSecretsOf(rule) : [])];
  if (
    !selects({ matchLabels: labels }, anchor.metadata.labels) ||
    !mountsOf(anchor, "Secret").some((name) => known.includes(name))
  )
    return false;
  if (dataKey === undefined) return true;
  const secret = await api.get(secretRef({ namespace: spec.defaultNamespace, name: spec.rewiring.secrets[0] ?? "" }));
  return dig(secret, "data", dataKey) !== undefined;
}

function instanceOf(
  { instanceLabel, instanceSuffix }: InstallerSpec,
  { metadata: { name, labels } }: KubeObject,
): string | undefined {
  if (instanceLabel !== undefined) return labels?.[instanceLabel];
  return instanceSuffix !== undefined && name.endsWith(instanceSuffix)
    ? name.slice(0, -instanceSuffix.length)
    : undefined;
}

/** A var that the user gave, or that state has, is never overruled. */
async function recognize(
  install: Install,
  { spec, vars: given, before }: Snapshot,
  api: Api,
  anchor: KubeObject,
): Promise<Located | undefined> {
  for (const installer of migrationOf(spec).installers) {
    const chosen = install.setting(varsFor(spec, { installer })).specWith(before?.vars);
    const instance = instanceOf(migrationOf(chosen).installer, anchor);
    const vars = varsFor(spec, { installer, instance, namespace: anchor.metadata.namespace });
    if (Object.entries(vars).some(([name, value]) => (given.get(name) ?? value) !== value)) continue;
    const candidate = install.setting(vars);
    if (await fits(api, candidate.specWith(before?.vars), anchor)) return { install: candidate, vars, anchor };
  }
  return undefined;
}

/** It looks in the profile's namespace, and only if that has none and was not asked for, in all. */
async function findApiServers({ spec, vars }: Snapshot, api: Api): Promise<KubeObject[]> {
  const rule = apiRuleOf(spec);
  const list = async (namespace?: string): Promise<KubeObject[]> =>
    (await api.list({ apiVersion: "apps/v1", kind: "Deployment", namespace })).filter(
      (each) => programOf(spec, each)?.rule === rule,
    );
  const here = await list(spec.defaultNamespace);
  return here.length > 0 || vars.has(migrationOf(spec).vars.namespace ?? "")
    ? here
    : ((await list().catch(undefinedOn(403))) ?? []);
}

async function recognizeAll(
  install: Install,
  snapshot: Snapshot,
  api: Api,
  anchors: readonly KubeObject[],
): Promise<Located[]> {
  const found = await Promise.all(anchors.map((anchor) => recognize(install, snapshot, api, anchor)));
  return found.filter((each) => each !== undefined);
}

/** Undefined unless an install has Secrets of ours whose names only its installer's vars give. */
export async function locateMigrated(install: Install, snapshot: Snapshot, api: Api): Promise<Located | undefined> {
  const anchors = (await findApiServers(snapshot, api).catch(undefinedOn(403))) ?? [];
  const hasOurSecret = async ({ install: found }: Located): Promise<boolean> => {
    const spec = found.specWith(undefined);
    const rule = spec.migration?.installer.keeps.length ? apiRuleOf(spec) : undefined;
    const [name] = rule ? ownSecretsOf(rule) : [];
    const secret = name && (await api.get(secretRef({ namespace: spec.defaultNamespace, name })));
    return Boolean(secret && installOf(secret));
  };
  const isMigrated = (
    await Promise.all((await recognizeAll(install, snapshot, api, anchors)).map(hasOurSecret))
  ).includes(true);
  return isMigrated ? locate(install, snapshot, api) : undefined;
}

export async function locate(install: Install, snapshot: Snapshot, api: Api): Promise<Located> {
  const { spec, vars, before } = snapshot;
  const [anchors, names] = [await findApiServers(snapshot, api), migrationOf(spec).vars];
  const setting = (pairs: [string, VarValue][]): string =>
    pairs.map((pair) => `--set ${shellWord(describeVars([pair]))}`).join(" ");
  if (anchors.length === 0) {
    const remedy = [
      "The context must be that of the cluster which runs the control plane's pods, and not the control plane's own.",
      `If it is in another namespace, pass --set ${names.namespace ?? "namespace"}=NAME.`,
      `To prepare for a new install: ${install.settings.command(["migrate", "--new", "--set", `${names.installer ?? "installer"}=NAME`])}`,
    ];
    fail(
      "adoption",
      `No workload in ${spec.defaultNamespace} runs ${apiRuleOf(spec)?.program ?? "the API"}.`,
      remedy.join("\n"),
    );
  }
  const found = await recognizeAll(install, snapshot, api, anchors);
  const [only, other] = found;
  if (only && !other) return only;
  if (other) {
    const choices = found.map((each) => `  ${setting(Object.entries(each.vars))}`);
    fail(
      "adoption",
      `There are ${found.length} installs.`,
      ["Take them one at a time, each with a --state of its own:", ...choices].join("\n"),
    );
  }
  const pinned = [...vars].filter(([name]) => [names.installer, names.instance].includes(name));
  const seen = anchors.map(
    (anchor) => `${describeRef(refOf(anchor))} mounts ${some(mountsOf(anchor, "Secret")) || "no Secret"}`,
  );
  const remedy =
    pinned.length > 0
      ? `It was looked for with ${setting(pinned)}${before ? ", from the flags or the state. For another install, pass another --state" : ". Leave that out to have it found"}.`
      : `The profile knows ${some(migrationOf(spec).installers)}. For another, extend it as docs/reference/migrate.md says under "Other installers".`;
  fail("adoption", `The installer is not recognised: ${some(seen, 3)}.`, remedy);
}
