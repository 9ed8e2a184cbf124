// A bundle that someone else adds to, and that keeps a CA after we have dropped it.
import type { KubeObject } from "../kube/objects.js";
import { type Certificate, readCertificates } from "../pki/certificate.js";
import { KEEP, type Verdict } from "../report/report.js";
import { digText } from "../yaml/read.js";
import type { Expected } from "./expected.js";

export function splitRetired(
  object: KubeObject,
  key: string,
  retired: readonly string[] = [],
): { gone: Certificate[]; rest: Certificate[] } {
  const held = readCertificates(digText(object, "data", key) ?? "") ?? [];
  const gone = held.filter(({ fingerprint }) => retired.includes(fingerprint));
  return { gone, rest: held.filter((ca) => !gone.includes(ca)) };
}

export function compareRetired(observed: KubeObject, key: string, authority: string, expected: Expected): Verdict {
  const { gone, rest } = splitRetired(observed, key, expected.authorities.get(authority)?.retired);
  if (gone.length === 0) return KEEP;
  const message = `${key} still holds the dropped CA ${gone.map(({ label }) => label).join(" and ")}`;
  if (rest.length > 0) return { action: "update", reasons: [{ code: "trust", message }] };
  return {
    action: "blocked",
    reasons: [{ code: "trust", message: `${message}, and no other: restart the server that publishes it` }],
  };
}
