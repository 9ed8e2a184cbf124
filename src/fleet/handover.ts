// Restarting an agent that certgen cannot reach, and seeing that it runs as its new user. An agent ends when it cannot
// renew its leader Lease, and its kubelet starts it again. An admission policy says who may hold that Lease meanwhile.
// It goes by the user's name, since Kubernetes before 1.32 tells a policy nothing else of a certificate.
import { poll, type Wait } from "../clock.js";
import { fail } from "../errors.js";
import { timeAt } from "../inventory/change-times.js";
import type { Api } from "../kube/api.js";
import { hasStatus, undefinedOn } from "../kube/errors.js";
import { type KubeObject, refOf } from "../kube/objects.js";
import { span } from "../text/time.js";
import { durationOf, holderOf, hostOf } from "./leases.js";

const NAME = "certgen-lease-handover";
const LABEL = "certgen/handover";
const [RULE, USER, UNTIL] = ["certgen/handover-rule", "certgen/handover-user", "certgen/handover-until"];

/** Who may hold the Lease: nobody, the new user, or anyone else. */
type Rule = "none" | "only" | "others";

const ADMISSION = "admissionregistration.k8s.io/v1";
/** A rule ends by itself, so a run that is killed locks no agent out. An agent never changes annotations, and we always do. */
const MAY_HOLD = `!has(oldObject.metadata.annotations) || !('${UNTIL}' in oldObject.metadata.annotations) ||
!has(object.metadata.annotations) || object.metadata.annotations != oldObject.metadata.annotations ||
timestamp(object.spec.renewTime) > timestamp(object.metadata.annotations['${UNTIL}']) ||
object.metadata.annotations['${RULE}'] == (request.userInfo.username == object.metadata.annotations['${USER}'] ? 'only' : 'others')`;

export const HANDOVER_POLICY: readonly KubeObject[] = [
  {
    apiVersion: ADMISSION,
    kind: "ValidatingAdmissionPolicy",
    metadata: { name: NAME },
    spec: {
      matchConstraints: {
        objectSelector: { matchLabels: { [LABEL]: "true" } },
        resourceRules: [
          { apiGroups: ["coordination.k8s.io"], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["leases"] },
        ],
      },
      validations: [
        { expression: MAY_HOLD, message: "certgen is moving this agent to a new key", reason: "Forbidden" },
      ],
    },
  },
  {
    apiVersion: ADMISSION,
    kind: "ValidatingAdmissionPolicyBinding",
    metadata: { name: NAME },
    spec: { policyName: NAME, validationActions: ["Deny"] },
  },
];

export async function withHandoverPolicy<T>(api: Api, work: () => Promise<T>): Promise<T> {
  for (const object of HANDOVER_POLICY) await api.create(object).catch(undefinedOn(409));
  return work().finally(async () => {
    for (const object of HANDOVER_POLICY.toReversed()) await api.remove(object);
  });
}

export interface Handover {
  readonly api: Api;
  /** As its agent has just renewed it. */
  readonly lease: KubeObject;
  /** The same, as it is now. */
  readonly latest: () => Promise<KubeObject | undefined>;
  readonly user: string;
  /** How long to let an agent work that has restarted and still has its old files. */
  readonly refresh: number;
  readonly wait: Wait;
}

/** It returns once no replica asks for the Lease as another user, and one has taken it as `user`. */
export async function handOver({ api, lease, latest, user, refresh, wait }: Handover): Promise<void> {
  const { clock, signal, timeout } = wait;
  const [ref, duration] = [refOf(lease), durationOf(lease)];
  const skew = timeAt(lease, "spec", "renewTime") - clock.now();
  // A replica that stands by asks more often than this, and a leader puts up with refusals for longer.
  const turn = 0.4 * duration;

  async function impose(rule: Rule): Promise<number> {
    const until = clock.now() + skew + 2 * duration + 5000;
    const annotations = { [RULE]: rule, [USER]: user, [UNTIL]: new Date(until).toISOString() };
    const spec = rule === "none" ? {} : { holderIdentity: "" };
    await api.patch(ref, { metadata: { labels: { [LABEL]: "true" }, annotations }, spec });
    return until;
  }
  const lift = (): Promise<unknown> =>
    api.patch(ref, {
      metadata: { labels: { [LABEL]: null }, annotations: { [RULE]: null, [USER]: null, [UNTIL]: null } },
    });
  const isEnforced = (): Promise<boolean> =>
    api.patch(ref, {}, { dryRun: true }).then(
      () => false,
      (error: unknown) => (hasStatus(error, 403) ? true : Promise.reject(error as Error)),
    );
  /** Offers the Lease, and gives it as someone took it under this rule. */
  async function offer(rule: Rule): Promise<KubeObject | undefined> {
    const until = await impose(rule);
    if (rule === "only" && !(await isEnforced())) return undefined;
    const isTaken = (each: KubeObject | undefined): boolean =>
      holderOf(each) !== "" &&
      Date.parse(each?.metadata.annotations?.[UNTIL] ?? "") === until &&
      timeAt(each, "spec", "renewTime") <= until;
    const last = await poll({ ...wait, timeout: turn }, latest, isTaken);
    return isTaken(last) ? last : undefined;
  }

  const ended = new Set<string>();
  async function round(): Promise<boolean> {
    const old = await offer("others");
    if (old === undefined) return (await offer("only")) !== undefined;
    if (ended.has(hostOf(old))) await lift().then(() => clock.sleep(refresh, signal));
    ended.add(hostOf(old));
    await impose("none");
    await clock.sleep(duration, signal);
    return false;
  }
  if (await poll({ ...wait, interval: 0 }, round, Boolean).finally(lift)) return;
  fail(
    "cluster",
    `Its agent did not come back as ${user} in ${span(timeout)}.`,
    "Look at its log on the member. It may read another Secret, or dial another address, than certgen was told.",
  );
}
