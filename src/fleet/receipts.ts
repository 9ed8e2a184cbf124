// A member that holds its own key tells the control plane which files its agent runs on. It does so on a Lease, which
// every agent may write already.
import type { Receipt, SeenReceipt } from "../inventory/fleet.js";
import type { Api } from "../kube/api.js";
import type { KubeObject } from "../kube/objects.js";
import { microTime } from "../kube/lease.js";
import { attempt } from "../text/attempt.js";
import { dig, digList, digText } from "../yaml/read.js";
import { durationOf, lastWrite, LEASES, renewedAt } from "./leases.js";

const RECEIPT = "certgen/receipt";

/** No member's name has a dot, so this is never a heartbeat's. */
export function receiptName(member: string): string {
  return `${member}.certgen`;
}

export function readReceipt(
  lease: KubeObject | undefined,
  leader: KubeObject | undefined,
  now: number,
): SeenReceipt | undefined {
  const data = attempt((): unknown => JSON.parse(lease?.metadata.annotations?.[RECEIPT] ?? ""));
  if (lease === undefined || data === undefined) return undefined;
  const since = lastWrite(lease, (manager) => manager === "certgen-notes");
  return {
    user: digText(data, "user") ?? "",
    notAfter: Number(dig(data, "notAfter")) || 0,
    issuer: digText(data, "issuer") ?? "",
    trusted: digList(data, "trusted").map(String),
    isWatched: dig(lease, "spec", "leaseDurationSeconds") !== undefined && now - lastWrite(lease) <= durationOf(lease),
    isConfirmed: leader !== undefined && renewedAt(leader) > since,
  };
}

/** `nextWithin` is for a watcher, which will be back. */
export async function writeReceipt(
  api: Api,
  place: { namespace: string; member: string },
  receipt: Receipt,
  nextWithin: number | undefined,
): Promise<void> {
  const metadata = { namespace: place.namespace, name: receiptName(place.member) };
  const held = await api.get({ ...LEASES, ...metadata });
  const spec = nextWithin && { renewTime: microTime(), leaseDurationSeconds: Math.ceil(nextWithin / 1000) };
  const lease =
    held === undefined
      ? await api.create({ ...LEASES, metadata, spec: spec ?? {} })
      : spec
        ? await api.replace({ ...held, spec })
        : held;
  const text = JSON.stringify(receipt);
  if (lease.metadata.annotations?.[RECEIPT] !== text) await api.annotate(lease, { [RECEIPT]: text });
}
