// What a migration leaves to the user.
import { describeRef, refOf } from "../../kube/objects.js";
import { fileSinks } from "../../pipeline/job.js";
import { installerUpgradeAdvice } from "../../plan/rotation/manual-steps.js";
import { asList, nameOf, type Vars } from "../../profile/vars.js";
import type { Report } from "../../report/report.js";
import type { State } from "../../state/state.js";
import { shellWord, some } from "../../text/words.js";
import { sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";
import { migrationOf } from "./find.js";
import type { Inspection } from "./inspect.js";
import { unknownKeyMounts } from "./preflight.js";
import type { MigrateRequest } from "./types.js";

/** The authorities and key pairs under which the installer's shared keys still work. */
export function inheritedNames({ authorities, keyPairs, inherited = [] }: State): string[] {
  return [...authorities, ...keyPairs].flatMap(([name, { trusted }]) =>
    trusted.some((id) => inherited.includes(id)) ? name : [],
  );
}

export interface MigrationResult {
  readonly inspection: Inspection;
  readonly state: State;
  readonly report: Report;
  readonly rotated: readonly string[];
  readonly inherited: readonly string[];
  readonly request: MigrateRequest;
}

export function remainingRisks({ inspection, state, report, inherited, rotated, request }: MigrationResult): string[] {
  const { spec, bound, view } = inspection;
  const { command } = bound.settings;
  const held = report.objects
    .filter(({ action }) => action === "blocked")
    .map((item) => `${describeRef(item)}: ${item.reasons[0]?.message ?? ""}.`);
  const administrator = spec.certificates.get(migrationOf(spec).administrator ?? "")?.authority ?? "";
  const isAdministrator = inherited.some((name) => name === administrator || spec.keyPairs.get(name)?.tokens);
  const keys = isAdministrator
    ? `THE SHARED KEY IS STILL AN ADMINISTRATOR, and whoever has read the installer's Secrets can sign more, until ${some(inherited)} are replaced.`
    : `The installer's keys under ${some(inherited)} still work.`;
  const then = request.rotate ? "After the above" : "To replace them";
  const strays = unknownKeyMounts(spec, state, view).map(
    ({ workload, secret }) =>
      `${describeRef(refOf(workload))} mounts ${secret}, which certgen does not write, with a key from the install's CAs. A rotation waits for it.`,
  );
  return [
    ...held,
    ...(inherited.length > 0
      ? [`${keys} ${then}: ${command(["migrate", "--rotate"], { stored: !request.dryRun })}`]
      : []),
    ...(rotated.length > 0 && !request.dryRun ? [] : strays),
  ];
}

function wayAdvice({ spec, way, bound, view }: Inspection, vars: Vars): string[] {
  const { command } = bound.settings;
  const { installer, vars: names } = migrationOf(spec);
  if (way === "patch")
    return [
      `Nothing on this host rewires what ${installer.name} adds later. While it adds something, run: ${command(["apply", "--watch", "--restart"], { stored: true })}`,
    ];
  if (way !== "renderer") return [];
  const skipped = sharedSecretUsersOf(spec, view).flatMap(({ workload, outcome }) =>
    outcome.kind === "skipped-ephemeral-data" ? ["--except", workload.metadata.name] : [],
  );
  const set = [names.installer, names.instance, names.namespace, names.except].flatMap((name = "") => {
    const value = vars.get(name);
    return value?.length ? ["--set", `${name}=${asList(value).map(nameOf).join()}`] : [];
  });
  const otherwise = spec.rewiring.guard
    ? "The host refuses one that is not"
    : "THIS HOST CANNOT REFUSE ONE THAT IS NOT, and that would take the control plane down";
  const words = ["rewire", "--profile", bound.settings.profile, ...set, ...skipped];
  const flags = words.map((word) => shellWord(`--post-renderer-args=${word}`)).join(" ");
  return [
    `Pass every install and upgrade through this post-renderer. ${otherwise}:\n${command(["rewire", ...set, ...skipped], { elsewhere: true })}`,
    `For Helm 3, add these flags. For Helm 4, see docs/reference/migrate.md.\n--post-renderer certgen ${flags}`,
  ];
}

export function nextSteps({ inspection, state, rotated, request }: MigrationResult): string[] {
  const { spec, bound } = inspection;
  const { command } = bound.settings;
  const { installer, administrator = "" } = migrationOf(spec);
  const { certDir } = bound.recalling(fileSinks(request.files, "if-named"), state);
  const kubeconfig = spec.certificates.get(administrator)?.kubeconfig?.file ?? "";
  const writeFiles = command(["apply", "--cert-dir", "certs", "--cluster", spec.defaultCluster], { stored: true });
  const steps = wayAdvice(inspection, state.vars);
  if (request.isNew) {
    const install = installer.install ?? "";
    if (install.includes("CERT_DIR") && !certDir) steps.unshift(`Write the CA's certificate: ${writeFiles}`);
    steps.push(`Install: ${install.replaceAll("CERT_DIR", certDir ? shellWord(certDir) : "certs")}`);
    if (spec.outputs.some(({ cluster }) => cluster !== spec.defaultCluster))
      steps.push(
        `As soon as its API answers, since components wait for their roles: ${command(["apply"], { stored: true })}`,
      );
  }
  if (rotated.length > 0) {
    const fresh = !certDir ? `Write a new one with: ${writeFiles}` : `Hand out ${certDir}/${kubeconfig}.`;
    steps.push(`Kubeconfigs that people hold have stopped working. ${fresh}`);
    steps.push(...installerUpgradeAdvice(bound.specWith(state.vars), rotated));
  }
  return [
    ...steps,
    `Back up ${bound.store.place}: it holds the CAs' keys. To check the install at any time: ${command(["diff"], { stored: true, needsSource: true })}`,
  ];
}
