// A migration onto CAs that a person has signed. That takes weeks, so it is asked for before anything in the install changes.
import { migrationOf } from "../../pipeline/migration/find.js";
import { requestStep } from "../../pipeline/rotation/steps.js";
import { takeStep } from "../../pipeline/steps.js";
import { signingSteps, unansweredAmong } from "../../plan/trust/requests.js";
import { NO_HOLDERS } from "../../report/holders.js";
import { NO_REPORT } from "../../report/report.js";
import { emptyState } from "../../state/state.js";
import { some } from "../../text/words.js";
import type { Inspection } from "./inspect.js";
import type { MigrateReport, MigrateRequest } from "./types.js";

/** `leaving` are the authorities that the run would rotate. */
export function unsignedCas({ spec, state, before }: Inspection, leaving: readonly string[]): string[] {
  const known = state ?? before ?? emptyState(spec.name);
  const absent = [...spec.authorities.keys()].filter((name) => !known.authorities.has(name));
  return unansweredAmong(spec, known, [...new Set([...leaving, ...absent])]);
}

export async function askForSignatures(
  inspection: Inspection,
  request: MigrateRequest,
  names: readonly string[],
): Promise<MigrateReport> {
  const { spec, moving, before, state, vars, way, isBound } = inspection;
  const { installer, vars: found } = migrationOf(spec);
  // Until it begins, the install is still its installer's, and the next run must take it as it then is.
  const wayVar = found.way ?? "";
  const isBegun = isBound || request.isNew === true || before?.vars.get(wayVar) === "pending";
  const install = isBegun
    ? moving
    : moving.editing(({ set = {}, unset = [], ...edits }) => ({
        ...edits,
        set: Object.fromEntries(Object.entries(set).filter(([name]) => name !== wayVar)),
        unset: [...unset, wayVar],
      }));
  const step = requestStep(install, request, names, true);
  const { report } = await takeStep({ ...step, job: { ...step.job, assumed: request.dryRun ? state : undefined } });
  const { command } = moving.settings;
  const again = command(["migrate", ...(request.rotate ? ["--rotate"] : []), ...(request.isNew ? ["--new"] : [])]);
  return {
    ...NO_REPORT,
    certificates: report.certificates.filter(({ action }) => action === "pending"),
    installer: installer.name,
    namespace: spec.defaultNamespace,
    way,
    vars,
    steps: [step.title],
    droppedNames: [],
    rotated: [],
    inherited: [],
    inheritedCas: [],
    commit: [],
    lockouts: NO_HOLDERS,
    voidedTokens: [],
    agents: [],
    finished: false,
    remains: [
      `The migration begins once the new CAs of ${some(names)} are signed. Nothing in the install has changed.`,
    ],
    next: request.dryRun ? [] : signingSteps(command, again),
  };
}
