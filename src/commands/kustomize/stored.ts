// render, alone: what state holds, if it still fits the profile. Nothing is issued and nothing is written.
import { type ErrorCode, fail } from "../../errors.js";
import { changedImport } from "../../issuance/authorities.js";
import { Install } from "../../pipeline/install.js";
import { planCertificates } from "../../plan/material.js";
import type { Spec } from "../../profile/spec.js";
import type { VarValue } from "../../profile/vars.js";
import { type Rendered, renderOutputs } from "../../render/outputs.js";
import type { State } from "../../state/state.js";
import { shellWord, some } from "../../text/words.js";
import type { PluginConfig } from "./config.js";

export interface Stored {
  readonly spec: Spec;
  readonly state: State;
  /** The outputs of the config's cluster. */
  readonly rendered: readonly Rendered[];
}

/** The command that brings state in line with this config, ready to paste. */
function commandFor(
  { profile, state = ".certgen", ageKeyFile }: PluginConfig,
  values: Record<string, VarValue>,
): string {
  const plain = Object.values(values)
    .flat()
    .every((item) => typeof item === "string" && !item.includes(","));
  const sets = Object.entries(values).flatMap(([name, value]) => [
    "--set",
    `${name}=${([value].flat() as string[]).join(",")}`,
  ]);
  const words = [
    "certgen",
    "--profile",
    profile,
    "--state",
    state,
    "--state-only",
    ...(ageKeyFile ? ["--age-key-file", ageKeyFile] : []),
  ];
  const command = [...words, ...(plain ? sets : ["--values", "/dev/stdin"])].map(shellWord).join(" ");
  return `cd ${shellWord(process.cwd())} && ${plain ? "" : `echo ${shellWord(JSON.stringify(values))} | `}${command}`;
}

export async function openStored(config: PluginConfig): Promise<Stored> {
  const { profile, state: place, cluster, ageKeyFile } = config;
  const set = (config.values ?? {}) as Record<string, VarValue>;
  const install = await Install.open({
    profile,
    state: place,
    set,
    ageKeyFile,
    clusters: cluster === undefined ? [] : [cluster],
    setBy: "values",
  });
  const refuse: (code: ErrorCode, message: string, first?: string) => never = (code, message, first = "Run:") =>
    fail(code, message, `${first}\n${commandFor(config, set)}`, install.store.place);
  const { before: state, spec, now } = install.snapshot(await install.store.read());
  if (state === undefined)
    refuse(
      "state-missing",
      "There is no state, and a build never makes a CA.",
      "For a running install, use certgen adopt. For a new one, run:",
    );

  const unfit = (causes: readonly string[]): void => {
    if (causes.length > 0) refuse("state-stale", `The state no longer fits the profile: ${some(causes, 5)}.`);
  };
  for (const authority of spec.authorities.values()) changedImport(state, authority);
  unfit(
    [
      ...[...spec.authorities.keys()].filter((name) => !state.authorities.has(name)),
      ...[...spec.keyPairs.keys()].filter((name) => !state.keyPairs.has(name)),
    ].map((name) => `${name} is missing`),
  );
  const steps = planCertificates(spec, state, new Set(), now);
  const expired = steps.filter(({ reasons }) => reasons.some(({ code }) => code === "expired"));
  if (expired.length > 0)
    refuse(
      "state-stale",
      `The state holds expired certificates: ${some(expired.map(({ certificate }) => certificate.id))}.`,
    );
  unfit(
    steps.flatMap(({ certificate, action, reasons }) => {
      // Being due is for a scheduled job to act on. A certificate borrowed from a keyless CA cannot be made to fit.
      const borrowed = action === "reissue" && !certificate.byRequest && isTrustOnly(state, certificate.authority);
      return borrowed
        ? []
        : reasons
            .filter(({ code }) => code !== "expiring" && code !== "requested")
            .map(({ message }) => `${certificate.id}: ${message}`);
    }),
  );

  const outputs = spec.outputs.filter((output) => output.cluster === (cluster ?? spec.defaultCluster));
  const { rendered, waiting } = await renderOutputs({ ...spec, outputs }, state, state.revision + 1);
  unfit(rendered.filter(({ revision }) => revision > state.revision).map(({ output }) => `${output.name} has changed`));
  if (waiting.length > 0) {
    fail(
      "ca-key-missing",
      `State lacks what belongs in ${some(waiting.map(({ name }) => name))}.`,
      "Supply the CA's key with import, or run certgen rotate-ca.",
      install.store.place,
    );
  }
  return { spec, state, rendered };
}

function isTrustOnly(state: State, authority: string): boolean {
  return state.cas.get(state.authorities.get(authority)?.signer ?? "")?.key === undefined;
}
