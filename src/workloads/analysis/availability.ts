// How to roll a workload so that it goes on serving, or why that cannot be.
import type { ClusterView, PodPermission } from "../../inventory/inventory.js";
import type { KubeObject } from "../../kube/objects.js";
import type { Spec, WorkloadRule } from "../../profile/spec.js";
import type { Interruption, Obstacle } from "../../report/report.js";
import { attempt } from "../../text/attempt.js";
import { dig, digList, digMapping, type Mapping } from "../../yaml/read.js";
import type { Consumer } from "./consumers.js";
import { podSpecOf, podTemplateOf } from "./mounts.js";
import { obstacleToReturn } from "./obstacles.js";
import { programOf } from "./programs.js";
import { hasEnded, isOutgoing, isReady, podsOf, replicasOf } from "./rollout-status.js";
import { exclusionOf, hasRoom, nodeOf, whyNotBound } from "./scheduling.js";
import { changesFor, familiesOf, leadsTo } from "./services.js";

export interface Approach {
  /** For a Deployment: the strategy to roll with, in place of its own. */
  readonly strategy?: Mapping | undefined;
  /** For a StatefulSet with a quorum, such as etcd: one member at a time, each only once all the others answer. */
  readonly oneMemberAtATime?: boolean;
  /** The service is down until the old pod is gone, and that pod holds no data and no port of its node. */
  readonly forceDeletesOldPods?: boolean;
  /** For a lone server with no data: the old pod serves until a second one does, and then leaves its Services. */
  readonly surges?: boolean;
  /** For a lone member, such as etcd: its Services lead to the new pod before that is ready. */
  readonly publishesNotReady?: boolean;
  readonly interrupts?: Interruption | undefined;
  readonly delays?: Interruption | undefined;
  /** Why its one pod might not come back. */
  readonly obstacle?: Obstacle | undefined;
  /** What an earlier run left changed for its restart. */
  readonly borrowed?: readonly string[];
}

/** While certgen rolls a workload with another strategy, this holds the workload's own, so that a later run can put it back. */
export const ORIGINAL_STRATEGY = "certgen/own-strategy";

export function strategyField({ kind }: KubeObject): string {
  return kind === "Deployment" ? "strategy" : "updateStrategy";
}

export function savedStrategy({ metadata }: KubeObject): Mapping | undefined {
  return attempt(() => digMapping(JSON.parse(metadata.annotations?.[ORIGINAL_STRATEGY] ?? "")));
}

/** What a run has changed for this workload's restart and has yet to put back, in words. */
export function borrowedFor(workload: KubeObject, view: ClusterView | undefined): string[] {
  const outgoing = (view?.pods ?? []).filter((pod) => isOutgoing(workload, pod) && !hasEnded(pod));
  return [
    ...(savedStrategy(workload) ? ["its update strategy is certgen's"] : []),
    ...outgoing.map(({ metadata }) => `the pod ${metadata.name} runs outside its ReplicaSet`),
    ...(view?.services ?? []).flatMap((service) =>
      changesFor(workload, service).map(({ effect }) => `the Service ${service.metadata.name} ${effect}`),
    ),
  ];
}

export function originalStrategy(workload: KubeObject): Mapping {
  return savedStrategy(workload) ?? digMapping(workload, "spec", strategyField(workload));
}

/** How many pods a Deployment may end before a new one is ready, as its controller reckons it. */
function mayEnd(strategy: Mapping, replicas: number): number {
  if (strategy.type === "Recreate") return replicas;
  const scaled = (field: string, round: (value: number) => number): number => {
    const value = dig(strategy, "rollingUpdate", field) ?? "25%";
    return typeof value === "string" && value.endsWith("%")
      ? round((parseFloat(value) * replicas) / 100)
      : Number(value);
  };
  return scaled("maxUnavailable", Math.floor) || (scaled("maxSurge", Math.ceil) === 0 ? 1 : 0);
}

const rolling = (maxUnavailable: number): Mapping => ({
  type: "RollingUpdate",
  rollingUpdate: { maxSurge: 1, maxUnavailable },
});

/** With no room for one more, a strategy that ends none first would wait for ever. */
function unstuck(workload: KubeObject, view: ClusterView | undefined): Mapping | undefined {
  return mayEnd(originalStrategy(workload), replicasOf(workload)) === 0 && hasRoom(workload, view) === false
    ? rolling(1)
    : undefined;
}

const ALONE = "it has one replica, which must end before the next can start";
const BINDING_RIGHTS =
  "let certgen get and list nodes, list the pods of all namespaces, patch and delete these, and create pods/binding";
const UNPROBED: Obstacle = {
  why: "it has no readiness probe, so the new pod gets requests before it serves",
  avoid: "give it a readiness probe",
};

function deniedAmong(workload: KubeObject, view: ClusterView, permissions: readonly PodPermission[]): boolean {
  return permissions.some((each) => view.denied.has(`${workload.metadata.namespace ?? ""} ${each}`));
}

/** Why a second pod cannot be bound beside the first, where the scheduler has no node for it. */
function obstacleToBinding(workload: KubeObject, view: ClusterView, old: KubeObject): Obstacle | undefined {
  const node = view.nodes?.find(({ metadata }) => metadata.name === nodeOf(old));
  const others = view.nodePods.get(nodeOf(old) ?? "")?.filter((pod) => !hasEnded(pod));
  if (!node || !others || deniedAmong(workload, view, ["patch", "delete", "binding"]))
    return {
      why: "certgen may not bind one there",
      avoid: BINDING_RIGHTS,
    };
  const why = whyNotBound(old, node, others);
  return why === undefined ? undefined : { why: `that node ${why}`, avoid: "make room on that node, or add another" };
}

/** For a lone server with no data. An obstacle is given only if it is what keeps a second pod from running. */
function surgeOf(workload: KubeObject, view: ClusterView | undefined): { surges: boolean; obstacle?: Obstacle } {
  const old = podsOf(workload, view?.pods ?? []).find(isReady);
  const room = hasRoom(workload, view);
  if (!view || !old || room === undefined) return { surges: false };
  if (room) return { surges: !deniedAmong(workload, view, ["patch", "delete"]) };
  if (exclusionOf(workload)?.onHost) return { surges: false };
  const obstacle = obstacleToBinding(workload, view, old);
  return obstacle ? { surges: false, obstacle } : { surges: true };
}

function forDeployment(
  workload: KubeObject,
  rule: WorkloadRule | undefined,
  view: ClusterView | undefined,
  unbound: Obstacle | undefined,
): [Mapping | undefined, Obstacle?] {
  const [own, replicas, room] = [originalStrategy(workload), replicasOf(workload), hasRoom(workload, view)];
  const ends = mayEnd(own, replicas);
  const claims = digList(podSpecOf(workload), "volumes").some((volume) => dig(volume, "persistentVolumeClaim"));
  // Someone may have chosen this because two of it must never run at once.
  if (ends >= replicas && (rule ? rule.data !== undefined : own.type === "Recreate" || claims))
    return [
      undefined,
      {
        why: "its strategy ends every pod before a new one is ready",
        avoid: "if two can run at once, give it a rolling update with maxUnavailable: 0",
      },
    ];
  if (replicas > 1) return [ends >= replicas ? rolling(1) : unstuck(workload, view)];
  if (room) return [ends > 0 ? rolling(0) : undefined];
  const cause = `it has one replica, and its ${exclusionOf(workload)?.cause ?? ""} keeps a second pod off that node`;
  if (room === false)
    return [
      unstuck(workload, view),
      {
        why: `${cause}, with no other node free${unbound ? `, and ${unbound.why}` : ""}`,
        avoid: unbound?.avoid ?? "add a node that it can run on, and a second replica",
      },
    ];
  return [
    undefined,
    ends > 0
      ? {
          why: `${cause}. Whether another node is free is not known`,
          avoid: `run two replicas, or ${BINDING_RIGHTS}`,
        }
      : undefined,
  ];
}

function obstacleOfSet(workload: KubeObject, quorum: boolean): Obstacle | undefined {
  const replicas = replicasOf(workload);
  if (replicas === 1) return { why: ALONE, avoid: "run two replicas" };
  return quorum && replicas === 2 ? { why: "one of two members is no quorum", avoid: "run three members" } : undefined;
}

/** Its clients hold their requests while it is away, and it serves long before its readiness probe says so. */
function forLoneMember(service: string, workload: KubeObject, view: ClusterView | undefined): Approach {
  const avoid = "run three members";
  if (view?.source === "live" && !deniedAmong(workload, view, ["list", "services"])) {
    const why = `${ALONE}. Requests wait for some seconds`;
    const isProxied = view.services.some(
      (each) => leadsTo(each, podTemplateOf(workload)) && familiesOf(each).length > 0,
    );
    const cost =
      isProxied && deniedAmong(workload, view, ["endpointslices"])
        ? {
            why: `${why}, and now and then for 20 s more`,
            avoid: `${avoid}. For the 20 s, let certgen create and delete EndpointSlices`,
          }
        : { why, avoid };
    return { publishesNotReady: true, delays: { service, ...cost } };
  }
  const shorter = `${avoid}, or let certgen list pods, and list and patch Services, so that requests only wait`;
  return { interrupts: { service, why: ALONE, avoid: shorter } };
}

function gentlestApproach(spec: Spec, { workload, mounts }: Consumer, view: ClusterView | undefined): Approach {
  const program = programOf(spec, workload);
  const isServer = mounts.some(
    ({ output }) => output?.holds.kind === "certificate" && output.holds.certificate.role !== "client",
  );
  const service = program?.rule.service ?? (isServer ? `what ${workload.metadata.name} serves` : undefined);
  if (service === undefined) return workload.kind === "Deployment" ? { strategy: unstuck(workload, view) } : {};
  const quorum = program?.rule.quorum === true;
  const isAlone = replicasOf(workload) === 1;
  if (quorum && isAlone && workload.kind === "StatefulSet") return forLoneMember(service, workload, view);
  const isStateless = program !== undefined && program.rule.data === undefined && workload.kind === "Deployment";
  const oneMemberAtATime = quorum && workload.kind === "StatefulSet" && replicasOf(workload) > 1;
  const probed = digList(podSpecOf(workload), "containers").some(
    (each) => dig(each, "readinessProbe") ?? dig(each, "startupProbe"),
  );
  const hasty = probed || oneMemberAtATime ? undefined : UNPROBED;
  const surge = isStateless && isAlone ? surgeOf(workload, view) : undefined;
  if (surge?.surges) {
    // The old pod's ReplicaSet replaces it at once, and the rollout must be free to end that spare.
    const strategy = mayEnd(originalStrategy(workload), 1) > 0 ? undefined : rolling(1);
    return { surges: true, strategy, interrupts: hasty && { service, ...hasty } };
  }
  const [strategy, obstacle] =
    workload.kind === "Deployment"
      ? forDeployment(workload, program?.rule, view, surge?.obstacle)
      : [undefined, obstacleOfSet(workload, quorum)];
  const found = obstacle ?? hasty;
  const forceDeletesOldPods =
    isStateless &&
    obstacle !== undefined &&
    exclusionOf(workload)?.onHost === false &&
    hasRoom(workload, view) === false;
  return { strategy, oneMemberAtATime, forceDeletesOldPods, interrupts: found && { service, ...found } };
}

export function approachFor(spec: Spec, consumer: Consumer, view: ClusterView | undefined): Approach {
  const obstacle = view && obstacleToReturn(spec, consumer.workload, view);
  const borrowed = borrowedFor(consumer.workload, view);
  return { ...gentlestApproach(spec, consumer, view), obstacle, ...(borrowed.length > 0 && { borrowed }) };
}
