// Which profile is meant when none is named. A wrong one would reissue or remove certificates, so in doubt it asks.
import { existsSync } from "node:fs";
import { basename, relative } from "node:path";
import { CertgenError, fail } from "../errors.js";
import { compareContent } from "../issuers/compare.js";
import { readCertificate } from "../pki/certificate.js";
import { expand, installName } from "../profile/expand.js";
import { withGenerations } from "../profile/generations.js";
import { loadProfile, Profile } from "../profile/load.js";
import { editVars } from "../profile/vars.js";
import { renderOutputs } from "../render/outputs.js";
import { FolderStore } from "../state/folder-store.js";
import { installsIn, readRemembered, type Remembered } from "../state/remembered.js";
import { caOf, type State } from "../state/state.js";
import { shellWord, some } from "../text/words.js";
import { withAdmission } from "../workloads/rewiring/admission.js";
import type { Settings } from "./settings.js";
import { DEFAULT_STATE, openStore, secretPlace } from "./stores.js";

const NONE = "No profile was named";
const CANNOT_TELL = `${NONE}, and certgen cannot tell where this install's is.`;

function lastFile(state: State | undefined): string {
  return state?.profile === undefined ? "" : ` It was last changed with a file named ${state.profile}.`;
}

/** As --profile takes it. A file's path has a slash, so that a bundled profile never stands in for one that has gone. */
function flagValue({ bundled, profile }: Remembered = {}): string | undefined {
  if (profile === undefined) return bundled !== undefined && !existsSync(bundled) ? bundled : undefined;
  const path = relative(".", profile);
  return existsSync(profile) ? (path === basename(path) ? `./${path}` : path) : undefined;
}

/** Whether this profile gives the very CAs, certificates and Secrets that state holds. */
async function accountsFor(profile: Profile, state: State): Promise<boolean> {
  const whole = withAdmission(expand(profile, editVars(profile, state.vars, {})));
  const { outputs, certificates, authorities } = withGenerations(whole, state.generations);
  const hasCas = [...authorities.values()].every(({ name, source }) => {
    const active = state.authorities.get(name)?.active;
    const ca = active === undefined ? undefined : caOf(state, active);
    return source.kind !== "own" || (ca?.keyType === source.key && (ca.cn === source.cn || !ca.isSelfSigned));
  });
  const hasLeaves = [...certificates.values()].every((wanted) => {
    const certificate = readCertificate(state.certificates.get(wanted.id)?.cert ?? "");
    return (
      certificate &&
      compareContent({ ...wanted, byRequest: false }, { certificate, key: undefined }, undefined).length === 0
    );
  });
  return hasCas && hasLeaves && !(await renderOutputs(outputs, state, state.revision)).changed;
}

/** State knows its profile only by the file's name, but it also knows of a change that was made on another machine. */
async function isMeant(name: string, state: State, isRemembered: boolean): Promise<boolean> {
  try {
    const profile = loadProfile(name);
    const isAlike =
      installName(profile) === state.name &&
      basename(profile.file) === (state.profile ?? basename(profile.file)) &&
      profile.bundled === (state.bundled ?? profile.bundled);
    return isAlike && (isRemembered || state.bundled === true || (await accountsFor(profile, state)));
  } catch (error) {
    // A fault in the remembered file is for the command to report.
    if (error instanceof CertgenError) return isRemembered;
    throw error;
  }
}

/** What stands in for --profile, and for the output that went with it. */
export type LastRun = Pick<Remembered, "outDir" | "stateOnly"> & { readonly profile: string };

type Place = Omit<Settings, "profile">;

/** The profile of most installs. It says in which cluster state lies, before anything else is known. */
const KARMADA = { profile: "karmada.yaml", install: "karmada" };

/** No note lies beside state in a cluster, so only the state's own word counts. */
async function lastRunInCluster(place: Place, root: string, otherwise: string | undefined): Promise<LastRun> {
  const state = await (await openStore(place, loadProfile(KARMADA.profile), root, KARMADA.install)).read();
  if (state?.profile !== undefined && (await isMeant(state.profile, state, false))) return { profile: state.profile };
  if (otherwise !== undefined) return { profile: otherwise };
  if (state === undefined)
    fail("usage", `${NONE}, and there is no state of Karmada here.`, "Pass --profile, or check --state.", root);
  fail("usage", CANNOT_TELL, `Pass --profile.${lastFile(state)}`, root);
}

async function lastRunOf(
  { state: root = DEFAULT_STATE, ageKeyFile, clock }: Place,
  name: string,
  otherwise?: string,
): Promise<LastRun> {
  const store = new FolderStore(root, name, ageKeyFile, clock);
  const [state, remembered] = [await store.read(), readRemembered(store.place)];
  const [named, last] = [flagValue(remembered), state?.profile];
  const mayBeStateOnly = remembered?.fault !== undefined && (state?.recipients.length ?? 0) > 0;
  const output = {
    outDir: remembered?.outDir && (relative(".", remembered.outDir) || "."),
    // The user wanted the manifests somewhere else, so they do not go to the default folder either.
    stateOnly: remembered?.unconfirmed?.outDir !== undefined || mayBeStateOnly || remembered?.stateOnly,
  };
  if (state && named !== undefined && (await isMeant(named, state, true))) return { profile: named, ...output };
  if (state && last !== undefined && (await isMeant(last, state, false))) return { profile: last, ...output };
  if (otherwise !== undefined) return { profile: otherwise };
  fail(
    "usage",
    CANNOT_TELL,
    remembered?.unconfirmed?.profile
      ? `An earlier run named one outside this project. If it is yours, pass --profile ${shellWord(relative(".", remembered.unconfirmed.profile))}`
      : `Pass --profile.${lastFile(state)}`,
    store.place,
  );
}

/** `hasUsual` is for a command that is for Karmada by default. That gives way only to the profile of the same install. */
export async function lastRun(place: Place, hasUsual = false): Promise<LastRun> {
  const root = place.state ?? DEFAULT_STATE;
  if (secretPlace(root)) return lastRunInCluster(place, root, hasUsual ? KARMADA.profile : undefined);
  const names = installsIn(root);
  if (hasUsual) {
    const { install, profile } = KARMADA;
    return names.includes(install) ? lastRunOf(place, install, profile) : { profile };
  }
  const [name, other] = names;
  if (name === undefined)
    fail(
      "usage",
      `${NONE}, and there is no state in ${root}.`,
      "If the install exists, go to its folder, or give its --state.\nFor a new one, pass --profile karmada.yaml, or start your own with certgen init.",
    );
  if (other !== undefined) fail("usage", `${NONE}, and there is state for ${some(names)}.`, "Pass --profile.", root);
  return lastRunOf(place, name);
}
