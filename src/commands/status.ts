// What there is now, from state. With a cluster named, also how that differs.
import { basename } from "node:path";
import pMap from "p-map";
import { listMembers } from "../fleet/list-members.js";
import type { Mode } from "../fleet/modes.js";
import { tokenRefs } from "../fleet/push-route.js";
import { Inventory } from "../inventory/inventory.js";
import { undefinedOn } from "../kube/errors.js";
import { dataOf } from "../kube/objects.js";
import { readServiceToken } from "../kube/service-tokens.js";
import { Install } from "../pipeline/install.js";
import type { Sources } from "../pipeline/job.js";
import { reconcile } from "../pipeline/reconcile.js";
import type { Settings } from "../pipeline/settings.js";
import { hasSource } from "../pipeline/sources.js";
import { renewalTime } from "../pki/certificate.js";
import type { Facts } from "../plan/facts.js";
import { type MemberStatus, memberStatuses } from "../plan/fleet/status.js";
import { caKeyPlacements } from "../plan/guards/key-places.js";
import { credentialStatusOf, describeOpening } from "../plan/revocation/openings.js";
import { isWaitingForUsers } from "../plan/rotation/stages.js";
import { type WantedSignature, wantedSignatures } from "../plan/trust/requests.js";
import { type UserStatus, userStatuses } from "../plan/users/status.js";
import { renewedIdsOf, type Spec } from "../profile/spec.js";
import type { VarValue } from "../profile/vars.js";
import type { Report } from "../report/report.js";
import { aboveOf, caOf, expiryOf, NO_KEY, type State } from "../state/state.js";
import { groupBy } from "../text/lists.js";
import { timestamp } from "../text/time.js";

export interface AuthorityStatus {
  readonly name: string;
  readonly cn: string;
  readonly fingerprint: string;
  readonly notAfter: string;
  /** `state`, `none`, or the key's URI. */
  readonly key: string;
  /** The Secrets that hold that key too. */
  readonly keyInSecrets: readonly string[];
  /** For an intermediate: who signed it, as the profile said, and the topmost CA that state has above it. */
  readonly signedBy?: string | undefined;
  readonly root?: { readonly cn: string; readonly fingerprint: string } | undefined;
}

export interface StatusReport {
  readonly revision: number;
  /** The profile's file, and the vars that state holds for it. */
  readonly profile: string;
  readonly vars: Readonly<Record<string, VarValue>>;
  readonly authorities: readonly AuthorityStatus[];
  /** The CAs that a person is to have signed. */
  readonly signatures: readonly WantedSignature[];
  readonly rotations: readonly { readonly name: string; readonly stage: string; readonly waitsForUsers?: true }[];
  /** A migration has begun, and has yet to move every workload. */
  readonly isMigrating?: true;
  /** The names whose revocation has begun and not ended. */
  readonly revocations: readonly string[];
  /** Every certificate in the profile that renews by itself, the first to expire first. */
  readonly certificates: readonly { readonly name: string; readonly renews: string; readonly notAfter: string }[];
  readonly users: readonly UserStatus[];
  readonly members: Readonly<Partial<Record<Mode, readonly string[]>>>;
  /** Replaced certificates that were not shown to be locked out, by name. */
  readonly superseded: readonly { readonly name: string; readonly count: number; readonly notAfter: string }[];
  /** What was seen in the clusters that lets a revoked credential in. */
  readonly openings: readonly string[];
  /** Every member, if the control plane's API was read. */
  readonly fleet?: readonly MemberStatus[];
  /** Only if a cluster was named. */
  readonly live?: Pick<Report, "clusters" | "summary" | "restarts">;
}

function authoritiesOf(spec: Spec, state: State): AuthorityStatus[] {
  const placements = groupBy(caKeyPlacements(spec), ({ authority }) => authority);
  return [...state.authorities]
    .filter(([name]) => spec.authorities.has(name))
    .map(([name, { active }]) => {
      const { key = NO_KEY, signedBy } = state.cas.get(active) ?? {};
      const root = aboveOf(state, active).at(-1);
      return {
        name,
        cn: caOf(state, active).cn,
        fingerprint: active,
        notAfter: timestamp(expiryOf(state, active)),
        key: key.kind === "uri" ? key.uri : key.kind === "pem" ? "state" : "none",
        keyInSecrets: placements.get(name)?.map(({ secret }) => secret) ?? [],
        signedBy,
        root: root && { cn: root.cn, fingerprint: root.fingerprint },
      };
    });
}

async function fleetStatus(
  install: Install,
  { spec, survey, command }: Facts,
  state: State,
): Promise<MemberStatus[] | undefined> {
  if (survey?.fleet === undefined || spec.agents === undefined) return undefined;
  const { members, fault } = survey.fleet;
  if (fault !== undefined) {
    install.log.warn(fault);
    return undefined;
  }
  const { source } = spec.agents;
  const clusters = await install.clusters(spec);
  const tokenEnds = await pMap(
    [...members.values()].filter(({ hasAgent }) => !hasAgent),
    async ({ name, object }) => {
      const [ref] = tokenRefs(source, object);
      const secret = ref && (await clusters.api(source.cluster).get(ref).catch(undefinedOn(403)));
      const token = secret && readServiceToken(dataOf(secret).get("token")?.toString() ?? "");
      return token ? [[name, token.lifetime?.notAfter ?? Infinity] as const] : [];
    },
    { concurrency: 8 },
  );
  const memberList = await listMembers(spec, survey.inventory, clusters);
  return memberStatuses({ spec, state, survey, memberList, command }, new Map(tokenEnds.flat()));
}

export async function status(settings: Settings, sources: Sources): Promise<StatusReport> {
  const install = await Install.open(settings);
  const { spec, before: state, now } = await install.readExisting();
  const readsBindings = state.generations !== undefined;
  const run = hasSource(sources)
    ? await reconcile(install, {
        mode: "compare",
        sources: { ...sources, readsBindings },
        clusters: {},
        readsFleet: true,
      })
    : undefined;
  const seen = run?.report;
  const fleet = run && (await fleetStatus(install, run.facts, state));
  const { certificates: known, openings } = credentialStatusOf(
    { spec, now },
    state,
    run?.facts.survey?.inventory ?? new Inventory(),
  );
  const renewing = new Set(renewedIdsOf(spec));
  const inUse = new Map(
    known.filter(({ name, serial }) => renewing.has(name) && serial).map((each) => [each.name, each]),
  );
  return {
    revision: state.revision,
    profile: install.profile.bundled ? basename(install.profile.file) : install.profile.file,
    vars: Object.fromEntries(state.vars),
    authorities: authoritiesOf(spec, state),
    signatures: wantedSignatures(spec, state, now),
    rotations: [...state.authorities, ...state.keyPairs].flatMap(([name, { rotation }]) =>
      rotation ? { name, stage: rotation.stage, ...(isWaitingForUsers(state, name) && { waitsForUsers: true }) } : [],
    ),
    ...(spec.rewiring.by === "pending" && { isMigrating: true }),
    revocations: Object.keys(state.revocations ?? {}),
    certificates: [...inUse.values()]
      .sort((a, b) => a.notAfter - b.notAfter)
      .map((each) => ({ name: each.name, renews: timestamp(renewalTime(each)), notAfter: timestamp(each.notAfter) })),
    users: userStatuses(spec, state, now),
    members: Object.fromEntries(
      [...groupBy(spec.members.values(), ({ mode }) => mode)].map(([mode, all]) => [mode, all.map(({ name }) => name)]),
    ),
    superseded: [
      ...groupBy(
        known.filter((each) => each.state === "superseded"),
        ({ name }) => name,
      ),
    ].map(([name, all]) => ({
      name,
      count: all.length,
      notAfter: timestamp(all.reduce((last, { notAfter }) => Math.max(last, notAfter), 0)),
    })),
    openings: openings.map(describeOpening),
    ...(fleet && { fleet }),
    ...(seen && { live: { clusters: seen.clusters, summary: seen.summary, restarts: seen.restarts } }),
  };
}
