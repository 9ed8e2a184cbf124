// A kubeconfig that names files beside it is of no use to a pod that is given the kubeconfig alone.
import { describeRef, type KubeObject, refOf } from "../../kube/objects.js";
import type { Consumer } from "../../workloads/analysis/consumers.js";
import { podSpecOf } from "../../workloads/analysis/mounts.js";
import { dig, digList, digText } from "../../yaml/read.js";
import { withheld } from "../secrets/changes.js";
import type { PlannedObject } from "../secrets/objects.js";

const FILES = ["tls.crt", "tls.key", "ca.crt"];

function mountsInPart(workload: KubeObject, secret: string): boolean {
  const pod = podSpecOf(workload);
  const volumes = digList(pod, "volumes").filter((volume) => digText(volume, "secret", "secretName") === secret);
  const mounts = ["initContainers", "containers"]
    .flatMap((field) => digList(pod, field))
    .flatMap((each) => digList(each, "volumeMounts"));
  return volumes.some((volume) => {
    const paths = digList(volume, "secret", "items").map((item) => dig(item, "path"));
    const isCut = mounts.some((mount) => dig(mount, "name") === dig(volume, "name") && dig(mount, "subPath"));
    return isCut || (paths.length > 0 && !FILES.every((file) => paths.includes(file)));
  });
}

export function heldForPartialMounts({ workload, mounts }: Consumer<PlannedObject>): [PlannedObject, PlannedObject][] {
  const message = `${describeRef(refOf(workload))} mounts only a part of it, and with reload its kubeconfig needs the files beside it; mount the whole Secret`;
  return mounts
    .filter(
      ({ output, change, ref }) =>
        change && output?.kubeconfig?.reload && !output.kubeconfig.standalone && mountsInPart(workload, ref.name),
    )
    .map((mount) => [mount, withheld(mount, { code: "old-layout", message })]);
}
