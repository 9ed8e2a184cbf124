// What the gate of a stage reads from the clusters, and what it says when it stays shut.
import { listMembers, NO_MEMBERS } from "../../fleet/list-members.js";
import type { Facts } from "../../plan/facts.js";
import { needsGate, type RotationAction } from "../../plan/rotation/actions.js";
import { checkGate } from "../../plan/rotation/gate.js";
import type { GateFacts } from "../../plan/rotation/gate-facts.js";
import { signsForMembers } from "../../plan/rotation/members.js";
import { movedBetween, stageOf } from "../../plan/rotation/stages.js";
import { isForHosts } from "../../profile/spec.js";
import { keyOfItem } from "../../report/merge.js";
import type { State } from "../../state/state.js";
import { count, some } from "../../text/words.js";
import { ROLLOUT_TIMEOUT } from "../run-rollouts.js";
import type { Gate } from "../steps.js";
import { voidedTokens } from "./tokens.js";
import type { RotationRun } from "./types.js";

const MOST_NAMED = 30;
const UNCHECKED = "nothing was checked: pass --context or --kubeconfig for the clusters, or --against what was applied";

/** `due` gives the names that the action would move on. */
export function stageGate(
  rotation: RotationRun,
  action: RotationAction,
  due: (facts: Facts, state: State) => string[],
): Gate<Omit<GateFacts, "survey"> & Pick<Facts, "survey">> {
  const { install, sources, force } = rotation;
  return {
    timeout: rotation.isUnattended ? (rotation.timeout ?? ROLLOUT_TIMEOUT) : 0,
    async read(facts, state) {
      const { spec, survey } = facts;
      const names = due(facts, state).filter((name) => needsGate(action, state, name));
      const clusters = sources.live && names.length > 0 ? await install.clusters(spec) : undefined;
      const live = [...(survey?.inventory.clusters.values() ?? [])].filter(({ source }) => source === "live");
      const hasJoined = [...(survey?.fleet?.members.values() ?? [])].some(({ receipt }) => receipt?.isWatched);
      if (rotation.isUnattended && hasJoined && signsForMembers(spec, names))
        await (await import("../csr/renewals.js")).answerRenewals(install);
      return {
        ...facts,
        state,
        names,
        // What the user has confirmed is the stage that this run found, and no later one.
        confirmed: movedBetween(rotation.start, state).length === 0 ? rotation.confirmed : [],
        unattended: rotation.isUnattended,
        ownCredentials: new Map(
          clusters ? live.map(({ cluster }) => [cluster, clusters.api(cluster).transport.ownCertificates()]) : [],
        ),
        memberList:
          survey && signsForMembers(spec, names) ? await listMembers(spec, survey.inventory, clusters) : NO_MEMBERS,
      };
    },
    async judge({ survey, ...seen }) {
      if (seen.names.length === 0) return { unmet: [], warnings: [] };
      const result = survey
        ? await checkGate({ ...seen, survey })
        : { unmet: [UNCHECKED], warnings: [], isFinal: true };
      const { unmet, warnings, isFinal } = result;
      if (unmet.length > 0 && !isFinal && !force && rotation.isUnattended)
        install.log.note(
          `Waiting for ${some(unmet.map((line) => line.replace(/ .*/s, "")))} to take the last stage up.`,
        );
      if (!force || unmet.length === 0) return result;
      const forced = `--force: continuing although ${count(unmet.length, "check")} failed: ${unmet.slice(0, 3).join("; ")}`;
      return { unmet: [], warnings: [...warnings, forced] };
    },
    async onOpen(seen) {
      for (const token of action === "issue" || action === "users"
        ? []
        : await voidedTokens(install, seen, seen.state, seen.names))
        rotation.voidedTokens.set(keyOfItem(token), token);
    },
    fault: (unmet, { spec, state, names: [name = ""], command }) => ({
      code: "rotation",
      message: `The stage ${stageOf(state, name)} has not taken effect everywhere:`,
      remedy: [
        ...unmet.slice(0, MOST_NAMED).map((line) => `- ${line}`),
        ...(unmet.length > MOST_NAMED ? [`- and ${unmet.length - MOST_NAMED} more`] : []),
        `Update those and run this again${force === undefined ? "" : ", or continue regardless with --force"}.`,
        ...(isForHosts(spec) ? [] : ["To apply and restart:", command(["apply", "--restart"])]),
      ].join("\n"),
    }),
  };
}
