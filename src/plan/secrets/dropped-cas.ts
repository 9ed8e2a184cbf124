// A bundle that someone else adds to, and that keeps a CA after we have dropped it.
import { splitRetired } from "../../inventory/ca-bundles.js";
import type { KubeObject } from "../../kube/objects.js";
import { KEEP, type Verdict } from "../../report/report.js";
import type { Expected } from "../trust/expected.js";

export function compareDroppedCas(observed: KubeObject, key: string, authority: string, expected: Expected): Verdict {
  const { gone, rest } = splitRetired(observed, key, expected.authorities.get(authority)?.retired);
  if (gone.length === 0) return KEEP;
  const message = `${key} still holds the dropped CA ${gone.map(({ label }) => label).join(" and ")}`;
  if (rest.length > 0) return { action: "update", reasons: [{ code: "trust", message }] };
  return {
    action: "blocked",
    reasons: [{ code: "trust", message: `${message}, and no other: restart the server that publishes it` }],
  };
}
