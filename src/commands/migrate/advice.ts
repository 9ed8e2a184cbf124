// What a migration leaves to the user.
import { CredentialIndex } from "../../inventory/credential-index.js";
import { entriesOfObject } from "../../inventory/entries.js";
import { describeRef, refOf } from "../../kube/objects.js";
import { fileSinks } from "../../pipeline/job.js";
import { migrationOf } from "../../pipeline/migration/find.js";
import { isLeftBehind } from "../../plan/fleet/readiness.js";
import { readmitAdvice } from "../../plan/fleet/report.js";
import { caKeyPlacements } from "../../plan/guards/key-places.js";
import { handOutSteps, waitingSteps } from "../../plan/rotation/people.js";
import type { UnusableCas } from "../../plan/rotation/rescue.js";
import type { Spec } from "../../profile/spec.js";
import { asList, nameOf, type Vars } from "../../profile/vars.js";
import type { ClusterStatus, Report } from "../../report/report.js";
import { caOf, hasKey, type State } from "../../state/state.js";
import { timestamp } from "../../text/time.js";
import { shellWord, some } from "../../text/words.js";
import { secretInDefaultNamespace, sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";
import type { Inspection } from "./inspect.js";
import { unknownKeyMounts } from "./preflight.js";
import type { InheritedCa, MigrateRequest } from "./types.js";

/** The authorities and key pairs under which the installer's shared keys still work. */
export function inheritedNames({ authorities, keyPairs, inherited = [] }: State): string[] {
  return [...authorities, ...keyPairs].flatMap(([name, { trusted }]) =>
    trusted.some((id) => inherited.includes(id)) ? name : [],
  );
}

export function inheritedCasOf(spec: Spec, state: State): InheritedCa[] {
  const main = spec.certificates.get(migrationOf(spec).administrator ?? "")?.authority ?? "";
  // The signer from before a rotation, which a run that resumes may find at any stage.
  const signerOf = (name: string): string | undefined => {
    const { rotation, active } = state.authorities.get(name) ?? {};
    return rotation?.from ?? active;
  };
  return (state.inherited ?? []).flatMap((id) => {
    const users = [...state.authorities].filter(([, { trusted }]) => trusted.includes(id));
    if (users.length === 0) return [];
    const ca = caOf(state, id);
    const signs: [boolean, string][] = [
      [
        users.every(([name]) => signerOf(name) !== id),
        "a server trusts it, and it signs none of the install's certificates",
      ],
      [!ca.isSelfSigned, `it was issued by ${ca.issuer.replaceAll("\n", ", ")}`],
      [signerOf(main) === id && !hasKey(state, id), "its key is not in the install"],
    ];
    return {
      authorities: users.map(([name]) => name),
      subject: ca.subject.replaceAll("\n", ", "),
      fingerprint: id,
      notAfter: timestamp(ca.notAfter),
      foreign: signs.find(([holds]) => holds)?.[1],
    };
  });
}

/** For the run that first writes the Secrets. */
export function newKeyWarnings({ spec, state, view }: Inspection): string[] {
  const shared = spec.rewiring.shared.flatMap((name) => secretInDefaultNamespace(spec, view, name) ?? []);
  const held = new CredentialIndex(shared.flatMap((object) => entriesOfObject(view.cluster, { object })));
  return caKeyPlacements(spec).flatMap(({ authority, secret }) => {
    const active = state?.authorities.get(authority)?.active ?? "";
    const isNew = state?.inherited?.includes(active) && hasKey(state, active) && !held.keyOf(caOf(state, active));
    return isNew && !secretInDefaultNamespace(spec, view, secret)
      ? `The key of the CA of ${authority} is in no Secret of the install, and goes into ${secret}. With a Karmada profile, --set csrSigner=certgen keeps it out.`
      : [];
  });
}

export function rotationWarnings(inherited: readonly InheritedCa[], { dead }: UnusableCas): string[] {
  return [
    ...[...dead].map(([name, why]) => `The CA of ${name} is replaced at once, with no stages: ${why}.`),
    ...inherited.flatMap(({ authorities, subject, foreign }) =>
      foreign
        ? `The rotation ENDS THE TRUST of ${some(authorities)} in ${subject}, which may be your company's CA: ${foreign}. Every certificate from it stops working there. To stay under it, see "A company's CA" in docs/reference/migrate.md.`
        : [],
    ),
  ];
}

export interface MigrationResult {
  readonly cas: UnusableCas;
  /** The workloads move once the user has committed patches. */
  readonly isWaiting: boolean;
  /** Its rotation has stopped for the users. */
  readonly awaitsUsers: boolean;
  readonly inspection: Inspection;
  readonly state: State;
  readonly report: Report;
  /** The members whose agents did not take the last stage. */
  readonly lost: readonly ClusterStatus[];
  readonly rotated: readonly string[];
  readonly inherited: readonly string[];
  readonly request: MigrateRequest;
}

export function remainingRisks(result: MigrationResult): string[] {
  const { inspection, state, report, inherited, rotated, request } = result;
  const { spec, bound, view } = inspection;
  const { command } = bound.settings;
  if (result.isWaiting) {
    const again = command(["migrate", ...(request.rotate ? ["--rotate"] : [])], { stored: !request.dryRun });
    return [
      `No workload has moved yet. Once the Secrets are written, commit the patches, wait for the rollout, and then: ${again}`,
    ];
  }
  const held = report.objects
    .filter(({ action }) => action === "blocked")
    .map((item) => `${describeRef(item)}: ${item.reasons[0]?.message ?? ""}.`);
  const administrator = spec.certificates.get(migrationOf(spec).administrator ?? "")?.authority ?? "";
  const isAdministrator = inherited.some((name) => name === administrator || spec.keyPairs.get(name)?.tokens);
  const keys = isAdministrator
    ? `THE SHARED KEY IS STILL AN ADMINISTRATOR, and whoever has read the installer's Secrets can sign more, until ${some(inherited)} are replaced.`
    : `The installer's keys under ${some(inherited)} still work.`;
  const then = request.rotate && !result.awaitsUsers ? "After the above" : "To replace them";
  const strays = unknownKeyMounts(spec, state, view).map(
    ({ workload, secret, isKubeconfig }) =>
      `${describeRef(refOf(workload))} mounts ${secret}, which certgen does not write, with a key from the install's CAs. ${isKubeconfig ? `A rotation waits for it, unless you pass --add ${migrationOf(spec).vars.clients ?? "clients"}=${workload.metadata.name}` : "A rotation ends that certificate"}.`,
  );
  return [
    ...held,
    ...result.lost.map(
      ({ name, message = "" }) => `${name}: ${message} Then: ${command(["apply", "--restart"], { stored: true })}`,
    ),
    ...(inherited.length > 0
      ? [`${keys} ${then}: ${command(["migrate", "--rotate"], { stored: !request.dryRun })}`]
      : []),
    ...(rotated.length > 0 && !request.dryRun ? [] : strays),
  ];
}

/** The flags with which certgen rewire, on another machine and with no state, does what this migration did. */
export function rewireFlags({ spec, view }: Inspection, vars: Vars): string[] {
  const { installer, instance, namespace, except, manager, clients, kubeconfigs } = migrationOf(spec).vars;
  const set = [installer, instance, namespace, except, manager, clients, kubeconfigs].flatMap((name = "") => {
    const value = vars.get(name);
    return value?.length ? ["--set", `${name}=${asList(value).map(nameOf).join()}`] : [];
  });
  const skipped = sharedSecretUsersOf(spec, view).flatMap(({ workload, outcome }) =>
    outcome.kind === "skipped-ephemeral-data" ? ["--except", workload.metadata.name] : [],
  );
  return [...set, ...skipped];
}

function wayAdvice(inspection: Inspection, vars: Vars): string[] {
  const { spec, way, bound } = inspection;
  const { command } = bound.settings;
  if (way === "patch")
    return [
      `Nothing on this host rewires what ${migrationOf(spec).installer.name} adds later. While it adds something, run: ${command(["apply", "--watch", "--restart"], { stored: true })}`,
    ];
  if (way !== "renderer") return [];
  const set = rewireFlags(inspection, vars);
  const otherwise = spec.rewiring.guard
    ? "The host refuses one that is not"
    : "THIS HOST CANNOT REFUSE ONE THAT IS NOT, and that would take the control plane down";
  const words = ["rewire", "--profile", bound.settings.profile, ...set];
  const flags = words.map((word) => shellWord(`--post-renderer-args=${word}`)).join(" ");
  return [
    `Pass every install and upgrade through this post-renderer. ${otherwise}:\n${command(["rewire", ...set], { elsewhere: true })}`,
    `For Helm 3, add these flags. For Helm 4, see docs/reference/migrate.md.\n--post-renderer certgen ${flags}`,
  ];
}

export function nextSteps({ inspection, state, rotated, request, awaitsUsers }: MigrationResult): string[] {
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
  const people = { spec, state, now: bound.settings.clock.now(), command };
  if (awaitsUsers) steps.push(...waitingSteps(people, command(["migrate", "--rotate"], { stored: true })));
  else if (rotated.length > 0) {
    const emergency = certDir
      ? `Keep ${certDir}/${kubeconfig} for emergencies.`
      : `Write one for emergencies with: ${writeFiles}`;
    steps.push(
      `Kubeconfigs from before the rotation have stopped working. ${emergency}`,
      ...handOutSteps(people, rotated),
    );
  }
  if (spec.signers.length > 0)
    steps.push(
      `certgen now signs the members' certificate requests, so keep this running: ${command(["apply", "--watch"], { stored: true })}`,
    );
  if (installer.afterwards) steps.push(installer.afterwards);
  const { members } = inspection.ownApi;
  if (members.length > 0) {
    const words = ["token", "push", "--ttl", "24h", ...(members.some(({ hasAgent }) => hasAgent) ? ["--pull"] : [])];
    const when = inheritedNames(state).includes(spec.agents?.authority ?? "")
      ? "After the rotation, replace"
      : "Replace";
    steps.push(
      `The shared key could read an administrator's token for each of ${some(members.map(({ name }) => name))}. ${when} those, and keep apply --watch --push-tokens running: ${command(words, { bare: true })}`,
    );
  }
  for (const name of Object.keys(state.agents ?? {}).filter((each) => isLeftBehind(state, each)))
    steps.push(`${name} is left behind. ${readmitAdvice(bound.settings, name)}`);
  return [
    ...steps,
    `Back up ${bound.store.place}: it holds private keys. To check the install at any time: ${command(["diff"], { stored: true, needsSource: true })}`,
  ];
}
