// Bringing back one member whose agent a rotation or a revocation went on without.
import { fail } from "../errors.js";
import { checkMemberNames } from "../pipeline/fleet/enlist.js";
import { toldSite } from "../pipeline/fleet/find-site.js";
import { Install } from "../pipeline/install.js";
import { applyJob } from "../pipeline/job.js";
import { reconcile } from "../pipeline/reconcile.js";
import type { Settings } from "../pipeline/settings.js";
import { requireReachable } from "../pipeline/sources.js";
import { type AgentPlan, keepsAgentOf } from "../plan/fleet/agents.js";
import type { AgentRules } from "../profile/spec.js";
import { agentSecret } from "../render/agent-secret.js";
import { agentRecord, filesOf, userTellsFiles, withAgentRecords } from "../state/agents.js";
import { type AgentWay, damaged } from "../state/state.js";
import { toYaml } from "../yaml/write.js";

export interface ReadmitRequest {
  readonly name: string;
  readonly print: boolean | undefined;
  readonly timeout: number | undefined;
  readonly signal: AbortSignal | undefined;
}

export interface ReadmitReport {
  readonly member: string;
  readonly way: AgentWay;
  /** With `print`: the agent's Secret. It holds a key. */
  readonly manifest?: string;
}

/** State notes it, so that the next run looks for the agent on this key, and does not deliver another. */
async function secretByHand(install: Install, rules: AgentRules, agent: AgentPlan): Promise<string> {
  const { member, certificate } = agent;
  const site = agent.site ?? toldSite(rules, agent);
  const stored = await install.update(({ before = damaged("it is gone") }) => {
    const [record, user, files] = [agentRecord(before, member), certificate.cn, filesOf(before, certificate)];
    // Once a rotation is over, the files that the agent had before it cannot work.
    const isCutOff = !agent.seen.isUp && before.authorities.get(rules.authority)?.rotation === undefined;
    const isTelling = isCutOff || userTellsFiles(record, user, files);
    return withAgentRecords(before, [[member, { site, offered: { user, files, isTelling, byHand: true } }]]);
  });
  const again = install.settings.command(["readmit", member], { bare: true });
  install.log.tell(
    `Apply this on ${member} with kubectl apply --server-side --force-conflicts, and restart its agent. Then: ${again}`,
  );
  return toYaml([agentSecret(stored, certificate, site)]);
}

export async function readmit(
  settings: Settings,
  { name: member, print, timeout, signal }: ReadmitRequest,
): Promise<ReadmitReport> {
  const whole = await Install.open(settings);
  const { spec } = await whole.readExisting();
  const rules =
    spec.agents ??
    fail("profile", "The profile does not say how agents are found.", "Add fleet.agents, or use karmada.yaml.");
  checkMemberNames(
    [member],
    [...spec.members.keys()].filter((name) => keepsAgentOf(spec, name)),
    "readmit",
  );
  const home = rules.source.cluster;
  const install = whole.within([home, member]);
  const request = { files: {}, dryRun: false, timeout, signal };
  const job = applyJob(request, {
    restart: !print,
    announced: true,
    only: ({ output }) => output?.member === member,
    agents: print ? "skip" : "readmit",
  });
  const run = await reconcile(install, job);
  requireReachable(
    run.report.clusters.filter(({ name }) => name === home),
    "Nothing was changed on the member.",
  );

  const { plan, report } = await reconcile(install, { ...job, mode: "dry-run", clusters: {} });
  const agent = plan.agents.find((each) => each.member === member);
  const said = [run.report, report].flatMap(
    ({ clusters }) => clusters.find(({ name, status }) => name === member && status !== "ok")?.message ?? [],
  );
  if (agent === undefined)
    fail("cluster", `Its agent cannot be followed: ${said[0] ?? ""}.`, `Attach it to ${home} again.`, member);
  if (print) return { member, way: agent.way, manifest: await secretByHand(install, rules, agent) };
  if (agent.need === "nothing") return { member, way: agent.way };
  const byHand = `Pass --context ${member}=CONTEXT, or carry its Secret there: ${settings.command(["readmit", member, "--print"], { bare: true })}`;
  if (agent.way === "work" && !agent.seen.isUp)
    fail("cluster", `Its agent is down, and certgen cannot reach it: ${agent.seen.whyUnseen ?? ""}`, byHand, member);
  fail(
    "cluster",
    agent.obstacle ??
      said.find((message) => message !== "left behind") ??
      "Its agent has its files, and does not renew its Lease.",
    "Look at the agent's pods, and run this again.",
    member,
  );
}
