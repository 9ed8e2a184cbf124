// Having running pods take a changed Secret up, and seeing that they did.
import { poll } from "../../clock.js";
import { fail } from "../../errors.js";
import { writtenAt } from "../../inventory/change-times.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import { describeRef, type KubeObject, refOf } from "../../kube/objects.js";
import { readCertificates } from "../../pki/certificate.js";
import { probeCertificatesOf } from "../../state/probe-certificates.js";
import { span, timestamp } from "../../text/time.js";
import { annotationFor } from "../analysis/checksum.js";
import type { Consumer } from "../analysis/consumers.js";
import { programOf } from "../analysis/programs.js";
import { livePods } from "./observe-pods.js";
import { askPod, type Prober, servedBy } from "./probe.js";

/** Any change to a pod has the kubelet refresh its volumes at once. Unasked, it takes a minute or more. */
const REFRESH = "certgen/refresh";
const REFRESH_EVERY = 3000;
/** Long enough for the kubelet's own round, and for a program that polls its files each minute. */
const LONGEST_WAIT = 150_000;
const LONGEST_SILENCE = 10_000;

export async function refreshVolumes(api: Api, pods: readonly KubeObject[]): Promise<void> {
  const metadata = { annotations: { [REFRESH]: new Date().toISOString() } };
  for (const pod of pods) await api.patch(refOf(pod), { metadata }).catch(undefinedOn(403, 404));
}

/** Whether it shows its present certificate, and lets in exactly the probe certificates of the CAs that are trusted now. */
async function isCurrent(prober: Prober, consumer: Consumer, pod: KubeObject): Promise<boolean | "silent" | "blind"> {
  const { spec, state } = prober;
  const served = servedBy(spec, consumer);
  if (served === undefined) return "blind";
  const reply = await askPod(prober, consumer, pod);
  if (typeof reply === "string") return reply;
  if (reply.fingerprint !== readCertificates(state.certificates.get(served.id)?.cert ?? "")?.[0]?.fingerprint)
    return false;
  const rereadsTrust = programOf(spec, consumer.workload)?.rule.rereads.get(served.component)?.includes("trust");
  for (const { credential, trusted } of (rereadsTrust
    ? probeCertificatesOf(state, served.authority, Date.now())
    : undefined) ?? []) {
    const verdict = await askPod(prober, consumer, pod, credential);
    // Only an answer counts as a refusal: silence could as well be a fault on the way.
    if (typeof verdict === "string" || (verdict.status !== 401) !== trusted) return false;
  }
  return true;
}

async function markSeen({ api, spec }: Prober, pods: readonly KubeObject[], written: number): Promise<void> {
  const metadata = { annotations: { [annotationFor(spec.name, "seen")]: timestamp(written) } };
  for (const pod of pods) await api.patch(refOf(pod), { metadata }).catch(undefinedOn(404));
}

/** Gives the reason if the change must be seen and was not. It continues "it …". */
export async function reload(
  prober: Prober,
  consumer: Consumer,
  mustSee: boolean,
  timeout: number,
  signal?: AbortSignal,
): Promise<string | undefined> {
  const { api, clock } = prober;
  const secrets = await Promise.all(consumer.mounts.map(({ ref }) => api.get(ref)));
  const longest = Math.min(timeout, LONGEST_WAIT);
  let refreshed = -Infinity;
  const { pods, isSeen, isSilent } = await poll(
    { clock, timeout: longest, interval: 500, signal },
    async (waited) => {
      const live = await livePods(api, consumer.workload);
      if (waited - refreshed > REFRESH_EVERY) {
        await refreshVolumes(api, live);
        refreshed = waited;
      }
      const found = await Promise.all(live.map((pod) => isCurrent(prober, consumer, pod)));
      return {
        pods: live,
        isSeen: live.length > 0 && found.every((each) => each === true),
        isSilent: !found.includes(false) && (!mustSee || waited > LONGEST_SILENCE),
      };
    },
    (result) => result.isSeen || result.isSilent,
  );
  if (isSeen && mustSee) await markSeen(prober, pods, Math.max(...secrets.map(writtenAt)));
  if (isSeen) return undefined;
  if (signal?.aborted)
    fail("cluster", "The wait for it to reload was ended.", "Run this again.", describeRef(refOf(consumer.workload)));
  if (isSilent) return mustSee ? "could not be asked whether it has reread its files" : undefined;
  return `still used its old files after ${span(longest)}`;
}
