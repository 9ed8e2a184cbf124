// Where the kubeconfig lies of an agent that certgen cannot look at. It is what the user says, or what the agent confirms.
import { fail } from "../../errors.js";
import { type Courier, hasSecret } from "../../fleet/delivery.js";
import { holdingWorkload } from "../../fleet/leases.js";
import type { Api } from "../../kube/api.js";
import { refOf } from "../../kube/objects.js";
import type { KeptAgent } from "../../plan/fleet/agents.js";
import { grantsOf } from "../../plan/revocation/grants.js";
import type { AgentRules, FleetSpec, KnownAgentSecret, Spec } from "../../profile/spec.js";
import type { AgentSite } from "../../state/state.js";
import { some } from "../../text/words.js";
import { digList, digText } from "../../yaml/read.js";

type Candidate = Pick<AgentSite, "namespace" | "secret" | "key"> & { readonly known?: KnownAgentSecret };

function candidatesFor(rules: AgentRules, { member, seen: { lease } }: KeptAgent): Candidate[] {
  const told = rules.hintsFor(member).secret;
  const [namespace = "", secret, key] = told?.split("/") ?? [];
  if (secret && key) return [{ namespace, secret, key }];
  return rules.secrets
    .filter(({ installer }) => (told ?? installer) === installer)
    .map((known) => ({
      namespace: lease.metadata.namespace ?? "",
      secret: known.name.replace("*", holdingWorkload(lease)),
      key: known.key,
      known,
    }));
}

function siteOf(rules: AgentRules, member: string, { known, ...place }: Candidate): AgentSite {
  const { server, context } = rules.hintsFor(member);
  if (server === undefined)
    fail(
      "usage",
      "It is not known which address its agent dials.",
      `Pass --set ${rules.hintVars.server}=https://HOST:PORT`,
    );
  if (known?.needsContext && context === undefined)
    fail(
      "usage",
      `Its agent reads ${place.secret}, and asks for a context there by name.`,
      `Pass --set ${rules.hintVars.context}= with the value of its ${rules.flags.context ?? "flag"}.`,
    );
  return { ...place, context: context ?? rules.source.cluster, cluster: { server } };
}

function askAdvice({ hintVars, secrets }: AgentRules): string {
  return `Pass --set ${hintVars.secret}=NAMESPACE/SECRET/KEY, or in place of that how it was installed: ${secrets.map(({ installer }) => installer).join(", ")}.`;
}

/** For an agent that is down, and so can confirm nothing. */
export function toldSite(rules: AgentRules, agent: KeptAgent): AgentSite {
  const [only] = rules.hintsFor(agent.member).secret ? candidatesFor(rules, agent) : [];
  return siteOf(
    rules,
    agent.member,
    only ?? fail("usage", "It is not known which Secret its agent reads.", askAdvice(rules)),
  );
}

/** Whether someone else made the binding of the agent's own user. */
async function hasOwnRights(api: Api, spec: Spec, { certificate }: KeptAgent): Promise<boolean> {
  const [grant] = grantsOf(spec, certificate);
  const binding = grant && (await api.get(refOf(grant.binding)));
  return digList(binding, "metadata", "managedFields").some(
    (entry) => !digText(entry, "manager")?.startsWith("certgen"),
  );
}

export async function findSite(courier: Courier, spec: FleetSpec, agent: KeptAgent): Promise<AgentSite> {
  const { agents: rules } = spec;
  const { member } = agent;
  const all = candidatesFor(rules, agent);
  const names = [...new Map(all.map(({ namespace, secret }) => [secret, namespace]))];
  const answers = await Promise.all(names.map(([name, namespace]) => hasSecret(courier, member, { namespace, name })));
  const present = all.filter(({ secret }) => answers[names.findIndex(([name]) => name === secret)]);
  // Another installer's Secret can have that name, with other files in it.
  const isDoubtful =
    present.some(({ known }) => known?.ownRights) &&
    !rules.hintsFor(member).secret &&
    !(await hasOwnRights(courier.api, spec, agent));
  const [found, another] = present;
  if (found && !another && !isDoubtful) return siteOf(rules, member, found);
  const listed = (candidates: readonly Candidate[]): string =>
    some(new Set(candidates.map(({ namespace, secret }) => `${namespace}/${secret}`)));
  const cause = found
    ? `It has ${listed(present)}, which does not show what its agent reads.`
    : `It has no Secret ${listed(all)}.`;
  fail("usage", cause, askAdvice(rules));
}
