// How to roll a workload so that it goes on serving, or why that cannot be.
import type { ClusterView } from "../../inventory/inventory.js";
import type { KubeObject } from "../../kube/objects.js";
import type { Spec, WorkloadRule } from "../../profile/spec.js";
import type { Interruption } from "../../report/report.js";
import { attempt } from "../../text/attempt.js";
import { dig, digList, digMapping, type Mapping } from "../../yaml/read.js";
import type { Consumer } from "./consumers.js";
import { podSpecOf } from "./mounts.js";
import { programOf } from "./programs.js";
import { replicasOf } from "./rollout-status.js";
import { exclusionOf, hasRoom } from "./scheduling.js";

export interface Approach {
  /** For a Deployment: the strategy to roll with, in place of its own. */
  readonly strategy?: Mapping | undefined;
  /** For a StatefulSet with a quorum, such as etcd: one member at a time, each only once all the others answer. */
  readonly oneMemberAtATime?: boolean;
  /** The service is down until the old pod is gone, and that pod holds no data and no port of its node. */
  readonly forceDeletesOldPods?: boolean;
  readonly interrupts?: Interruption | undefined;
}

/** While certgen rolls a workload with another strategy, this holds the workload's own, so that a later run can put it back. */
export const ORIGINAL_STRATEGY = "certgen/own-strategy";

export function strategyField({ kind }: KubeObject): string {
  return kind === "Deployment" ? "strategy" : "updateStrategy";
}

export function savedStrategy({ metadata }: KubeObject): Mapping | undefined {
  return attempt(() => digMapping(JSON.parse(metadata.annotations?.[ORIGINAL_STRATEGY] ?? "")));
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

type Obstacle = Omit<Interruption, "service">;

function forDeployment(
  workload: KubeObject,
  rule: WorkloadRule | undefined,
  view: ClusterView | undefined,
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
      { why: `${cause}, with no other node free`, avoid: "add a node that it can run on, and a second replica" },
    ];
  return [
    undefined,
    ends > 0
      ? {
          why: `${cause}. Whether another node is free is not known`,
          avoid: "run two replicas, or let certgen list nodes and pods",
        }
      : undefined,
  ];
}

function obstacleOfSet(workload: KubeObject, quorum: boolean): Obstacle | undefined {
  const replicas = replicasOf(workload);
  const avoid = quorum ? "run three members" : "run two replicas";
  if (replicas === 1) return { why: "it has one replica, which must end before the next can start", avoid };
  return quorum && replicas === 2 ? { why: "one of two members is no quorum", avoid } : undefined;
}

export function approachFor(spec: Spec, { workload, mounts }: Consumer, view: ClusterView | undefined): Approach {
  const program = programOf(spec, workload);
  const isServer = mounts.some(
    ({ output }) => output?.holds.kind === "certificate" && output.holds.certificate.role !== "client",
  );
  const service = program?.rule.service ?? (isServer ? `what ${workload.metadata.name} serves` : undefined);
  if (service === undefined) return workload.kind === "Deployment" ? { strategy: unstuck(workload, view) } : {};
  const quorum = program?.rule.quorum === true;
  const oneMemberAtATime = quorum && workload.kind === "StatefulSet" && replicasOf(workload) > 1;
  const [strategy, obstacle] =
    workload.kind === "Deployment"
      ? forDeployment(workload, program?.rule, view)
      : [undefined, obstacleOfSet(workload, quorum)];
  const probed = digList(podSpecOf(workload), "containers").some(
    (each) => dig(each, "readinessProbe") ?? dig(each, "startupProbe"),
  );
  const hasty =
    probed || oneMemberAtATime
      ? undefined
      : {
          why: "it has no readiness probe, so the old pod ends before the new one serves",
          avoid: "give it a readiness probe",
        };
  const found = obstacle ?? hasty;
  const isStateless = program !== undefined && program.rule.data === undefined && workload.kind === "Deployment";
  const forceDeletesOldPods =
    isStateless &&
    obstacle !== undefined &&
    exclusionOf(workload)?.onHost === false &&
    hasRoom(workload, view) === false;
  return { strategy, oneMemberAtATime, forceDeletesOldPods, interrupts: found && { service, ...found } };
}
