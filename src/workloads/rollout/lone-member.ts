// Making a lone etcd's restart a short wait. It serves well before its readiness probe begins, and its clients' probes
// fail while it is away. So for the restart, the Services of both publish pods that are not ready.
import { type Clock, poll } from "../../clock.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import { type KubeObject, refOf } from "../../kube/objects.js";
import { patchLatest, releaseManagedFields } from "../../kube/patch-latest.js";
import { despiteSignals } from "../../stopping.js";
import type { Consumer } from "../analysis/consumers.js";
import { podTemplateOf } from "../analysis/mounts.js";
import { isClientOf } from "../analysis/restart-order.js";
import { hasEnded, isReady, replicasOf } from "../analysis/rollout-status.js";
import {
  changesFor,
  leadsTo,
  POD_INDEX,
  PUBLISH_NOT_READY,
  SELECT_BY_INDEX,
  type ServiceChange,
} from "../analysis/services.js";
import { addFallbacks, removeFallbacks } from "./fallback.js";
import { livePods, podsBeside, servicesIn } from "./observe-pods.js";
import { DRAIN_TIME } from "./surge.js";

/** A client's readiness probe may have failed meanwhile, and passes again within its period. */
const RECOVERY_TIME = 30_000;

/** etcd stops serving at SIGTERM, but 3.6 then waits for its clients, for most of a grace period of 30 s. */
const GRACE_SECONDS = 2;

/** A client's Service counts only while all its pods are ready: it must not come to lead to one that is down. */
export async function servicesToPublish(
  api: Api,
  member: Consumer,
  neighbours: readonly Consumer[],
): Promise<string[]> {
  const { workload } = member;
  const [services = [], pods = []] = await Promise.all([
    servicesIn(api, workload.metadata.namespace),
    podsBeside(api, workload),
  ]);
  const clients = neighbours.filter((each) => isClientOf(each, member));
  const isWell = (service: KubeObject): boolean =>
    pods.filter((pod) => leadsTo(service, pod)).every((pod) => isReady(pod) && !hasEnded(pod));
  const isDue = (service: KubeObject): boolean =>
    leadsTo(service, podTemplateOf(workload)) ||
    (clients.some((client) => leadsTo(service, podTemplateOf(client.workload))) && isWell(service));
  return services.filter(isDue).map(({ metadata }) => metadata.name);
}

/** Gives all that it picked, also those that had the change already. */
async function changeServices(
  api: Api,
  { metadata }: KubeObject,
  { mark, isIn, make }: ServiceChange,
  picks: (service: KubeObject) => boolean,
): Promise<KubeObject[]> {
  const picked = ((await servicesIn(api, metadata.namespace)) ?? []).filter(picks);
  for (const service of picked.filter((each) => !isIn(each)))
    await patchLatest(api, refOf(service), (latest) =>
      isIn(latest) ? {} : { metadata: { annotations: { [mark]: metadata.name } }, spec: make },
    );
  return picked;
}

/** An operator's reconcile takes it back, so this is repeated for as long as the restart lasts. */
export async function publishNotReady(api: Api, workload: KubeObject, names: readonly string[]): Promise<void> {
  if (names.length > 0)
    await changeServices(api, workload, PUBLISH_NOT_READY, ({ metadata }) => names.includes(metadata.name));
}

/**
 * A client that dials the pod's address just after it has gone gets no answer, and gRPC then waits 20 s. So the old pod
 * leaves its Services first, and keeps the connections that it has. The new pod enters them with no help from us.
 * The template is to be changed right after this, so that the new pod is made from the new one.
 */
export async function endLoneMember(
  api: Api,
  clock: Clock,
  member: Consumer,
  neighbours: readonly Consumer[],
  tell?: (line: string) => void,
): Promise<void> {
  const { workload } = member;
  const pod = (await livePods(api, workload)).find(({ metadata }) => metadata.labels?.[POD_INDEX] === "0");
  if (pod === undefined || !isReady(pod)) return;
  const drain = async (): Promise<void> => {
    const services = await changeServices(api, workload, SELECT_BY_INDEX, (service) => leadsTo(service, pod));
    const why = await addFallbacks(api, member, neighbours, services);
    if (why)
      tell?.(
        `Requests may wait 20 s more: the Service of ${workload.metadata.name} gets no fallback endpoint, since ${why}.`,
      );
    if (await api.patch(refOf(pod), { metadata: { labels: { [POD_INDEX]: null } } }).catch(undefinedOn(403, 404)))
      await clock.sleep(DRAIN_TIME);
  };
  const end = async (): Promise<void> => {
    const latest = (await livePods(api, workload)).find(({ metadata }) => metadata.uid === pod.metadata.uid);
    if (latest) await api.remove(latest, GRACE_SECONDS).catch(undefinedOn(403, 409));
  };
  // Between the two, its Services lead to no pod.
  await despiteSignals(drain, end, () => restoreServices(api, clock, workload, false));
}

/** Also those that an earlier run left. With `waits`, the pods behind them first get time to be ready again. */
export async function restoreServices(api: Api, clock: Clock, workload: KubeObject, waits: boolean): Promise<void> {
  const all = (await servicesIn(api, workload.metadata.namespace)) ?? [];
  // An operator's reconcile may have taken the marks off, and leaves these.
  if (replicasOf(workload) === 1)
    await removeFallbacks(
      api,
      all.filter((each) => leadsTo(each, podTemplateOf(workload))),
    );
  const services = all.filter((each) => changesFor(workload, each).length > 0);
  if (services.length === 0) return;
  const areReady = async (): Promise<boolean> =>
    ((await podsBeside(api, workload)) ?? [])
      .filter((pod) => !hasEnded(pod) && services.some((service) => leadsTo(service, pod)))
      .every(isReady);
  if (waits) await poll({ clock, timeout: RECOVERY_TIME, interval: 500 }, areReady, Boolean);
  const isNarrowed = services.some((service) => changesFor(workload, service).includes(SELECT_BY_INDEX));
  for (const pod of isNarrowed ? await livePods(api, workload) : [])
    if (pod.metadata.labels?.[POD_INDEX] === undefined)
      await api.patch(refOf(pod), { metadata: { labels: { [POD_INDEX]: "0" } } }).catch(undefinedOn(404));
  for (const service of services) {
    await patchLatest(api, refOf(service), (latest) => {
      const changes = changesFor(workload, latest);
      return {
        metadata: { annotations: Object.fromEntries(changes.map(({ mark }) => [mark, null])) },
        spec: Object.fromEntries(changes.flatMap(({ undo }) => Object.entries(undo))),
      };
    });
    await releaseManagedFields(api, refOf(service));
  }
}
