// Moving an agent through the control plane alone: it writes its own Secret, and restarts when its Lease is taken away.
import { fail } from "../../errors.js";
import { type Courier, deliver } from "../../fleet/delivery.js";
import { handOver } from "../../fleet/handover.js";
import { fieldOf } from "../../fleet/push-route.js";
import type { AgentPlan, KeptAgent } from "../../plan/fleet/agents.js";
import type { AgentRules } from "../../profile/spec.js";
import { agentSecret, agentSecretGuard } from "../../render/agent-secret.js";
import type { AgentRecord, AgentSite } from "../../state/state.js";
import { matches } from "../../text/words.js";
import { findSite } from "./find-site.js";
import type { Progress } from "./move-directly.js";
import type { Mover } from "./mover.js";

/** The first minor version of Kubernetes with ValidatingAdmissionPolicy. */
const HAS_POLICIES = 30;

export function courierOf(mover: Mover, agent: KeptAgent): Courier {
  const delivery =
    mover.spec.agents.delivery ?? fail("profile", "The profile has no way to deliver.", "Add fleet.agents.delivery.");
  return { api: mover.home, delivery, wait: mover.waitFor(agent) };
}

function isRewritten({ secrets }: AgentRules, site: AgentSite): boolean {
  return secrets.some(({ name, key, rewritten }) => rewritten && key === site.key && matches(name, site.secret));
}

/** `learnt` is to be stored even if the move then fails. */
export async function moveByDelivery(
  mover: Mover,
  agent: AgentPlan,
  progress: Progress,
  learnt: (record: AgentRecord) => void,
): Promise<void> {
  const { install, spec, state, home, signal } = mover;
  const { agents: rules } = spec;
  const { clock } = install.settings;
  const { member, certificate, need } = agent;
  await mover.awaitRenewal(agent);
  if (need === "see") return;
  if (need === "deliver") {
    const courier = courierOf(mover, agent);
    const site = agent.site ?? (await findSite(courier, spec, agent));
    const minor = Number(/^v1\.(\d+)/.exec(String(fieldOf(agent.seen.object, rules.source.versionField)))?.[1]);
    const guard = isRewritten(rules, site) && minor >= HAS_POLICIES ? agentSecretGuard(site) : [];
    if (isRewritten(rules, site) && guard.length === 0)
      install.log.warn(
        `${member} cannot guard ${site.secret}, which takes Kubernetes 1.${HAS_POLICIES}. An upgrade of its agent with old values cuts it off.`,
      );
    const start = clock.now();
    await deliver(courier, member, [agentSecret(state, certificate, site), ...guard]).finally(() =>
      learnt({ exposed: { user: certificate.cn, seconds: Math.ceil((clock.now() - start) / 1000) } }),
    );
    progress.isWritten = true;
    await clock.sleep(rules.refresh, signal);
    await restart();
    // Only now is it known to be the right one.
    return learnt({ site });
  }
  await restart();

  async function restart(): Promise<void> {
    const lease = await mover.awaitRenewal(agent);
    const latest = (): ReturnType<Mover["leaseOf"]> => mover.leaseOf(agent);
    await handOver({
      api: home,
      lease,
      latest,
      user: certificate.cn,
      refresh: rules.refresh,
      wait: mover.waitFor(agent),
    });
    progress.isRestarted = true;
  }
}
