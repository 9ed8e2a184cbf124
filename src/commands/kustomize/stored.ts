// What state holds, rendered, if the plan finds that it still fits the profile. Nothing is issued and nothing is written.
import { CertgenError, type ErrorCode, fail } from "../../errors.js";
import { Install } from "../../pipeline/install.js";
import { NO_SOURCES } from "../../pipeline/job.js";
import { reconcile } from "../../pipeline/reconcile.js";
import type { Settings } from "../../pipeline/settings.js";
import { openRequests, signingSteps } from "../../plan/trust/requests.js";
import type { Spec } from "../../profile/spec.js";
import { renderOutputs } from "../../render/outputs.js";
import { hasReason } from "../../report/report.js";
import type { Rendered } from "../../sinks/product.js";
import { type State, trustIn } from "../../state/state.js";
import { some } from "../../text/words.js";
import type { PluginConfig } from "./config.js";

export interface Stored {
  readonly spec: Spec;
  readonly state: State;
  /** The outputs of the config's cluster. */
  readonly rendered: readonly Rendered[];
}

/** The settings that a plugin's config stands for. */
export type SettingsOf = (config: PluginConfig) => Settings;

export async function openStored(settings: Settings): Promise<Stored> {
  const install = await Install.open(settings);
  const { facts, plan } = await reconcile(install, { mode: "compare", sources: NO_SOURCES });
  const { before: state, spec } = facts;
  const refuse: (code: ErrorCode, message: string, first?: string) => never = (code, message, first = "Run:") =>
    fail(code, message, `${first}\n${settings.command([])}`, install.store.place);
  const unfit = (causes: readonly string[]): void => {
    if (causes.length > 0) refuse("state-stale", `The state no longer fits the profile: ${some(causes, 5)}.`);
  };
  if (state === undefined)
    refuse(
      "state-missing",
      "There is no state, and a build never makes a CA.",
      "For a running install, use certgen adopt. For a new one, run:",
    );
  if (plan.refusal?.code === "ca-changed") throw new CertgenError(plan.refusal);
  const unsigned = openRequests(spec, state).flatMap(([name]) => (trustIn(state, name) ? [] : name));
  if (unsigned.length > 0)
    fail(
      "state-stale",
      `The CA of ${some(unsigned)} waits for a signature.`,
      signingSteps(settings.command, settings.command([])).join("\n"),
      install.store.place,
    );
  unfit(
    [...spec.authorities.keys(), ...spec.keyPairs.keys()]
      .filter((name) => !trustIn(state, name))
      .map((name) => `${name} is missing`),
  );

  const expired = plan.leaves.filter((step) => hasReason(step, "expired"));
  if (expired.length > 0)
    refuse(
      "state-stale",
      `The state holds expired certificates: ${some(expired.map(({ certificate }) => certificate.id))}.`,
    );
  // Being due is for a scheduled job to act on. A certificate borrowed from a keyless CA cannot be made to fit.
  unfit(
    plan.leaves
      .filter(({ action, certificate }) => action !== "blocked" || !state.certificates.has(certificate.id))
      .flatMap(({ certificate, reasons }) =>
        reasons
          .filter(({ code }) => code !== "expiring" && code !== "requested")
          .map(({ message }) => `${certificate.id}: ${message}`),
      ),
  );

  const [cluster = spec.defaultCluster] = settings.only;
  const outputs = spec.outputs.filter((output) => output.cluster === cluster);
  const { rendered: all, waiting } = await renderOutputs(outputs, state, state.revision + 1);
  const rendered = [...all.values()];
  unfit(rendered.filter(({ revision }) => revision > state.revision).map(({ output }) => `${output.name} has changed`));
  if (waiting.length > 0) {
    const remedy = "Supply the CA's key with import, or run certgen rotate-ca.";
    fail(
      "ca-key-missing",
      `State lacks what belongs in ${some(waiting.map(({ name }) => name))}.`,
      remedy,
      install.store.place,
    );
  }
  return { spec, state, rendered };
}
