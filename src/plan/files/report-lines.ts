// What a plan does to the manifests, in the terms that diff and apply use.
import { join } from "node:path";
import { keyOf, type KubeObject, objectsIn, refOf, secretRef } from "../../kube/objects.js";
import type { OutputSpec } from "../../profile/spec.js";
import type { Line } from "../../report/lines.js";
import { CREATE, KEEP, ORPHAN, type Verdict } from "../../report/report.js";
import { clusterOfPath } from "../../sinks/out-dir.js";
import type { Rendered } from "../../sinks/product.js";
import { unlessRefused } from "../../text/attempt.js";
import { parseData } from "../../yaml/manifests.js";
import type { Draft } from "../draft.js";
import type { Facts, PlanOptions } from "../facts.js";
import { dependsOn, trustNameOf } from "../trust/authority-bindings.js";
import type { Expected } from "../trust/expected.js";
import { verdictsUnder } from "../trust/intermediates.js";
import { type LeafStep, waitingVerdict } from "../trust/leaves.js";

const EDITED: Verdict = {
  action: "update",
  reasons: [{ code: "content", message: "the file is not what the profile gives" }],
};

function objectsOfFile(text: string): KubeObject[] {
  return unlessRefused(() => parseData(text, "").flatMap((document) => objectsIn(document, "") ?? [])) ?? [];
}

const CHANGED: Verdict = { action: "update", reasons: [{ code: "content", message: "its content changes" }] };

/** Why a Secret's file is being replaced, by the comparison that diff uses. */
async function explainFile(output: OutputSpec, text: string, expected: Expected, now: number): Promise<Verdict> {
  const [observed] = objectsOfFile(text);
  if (observed === undefined)
    return { action: "update", reasons: [{ code: "unreadable", message: "the file could not be read" }] };
  const [{ shapesOf }, { readContents }, { compareContents, compareMetadata }] = await Promise.all([
    import("../../render/shapes.js"),
    import("../secrets/contents.js"),
    import("../secrets/secret.js"),
  ]);
  const [shape = observed] = shapesOf(output);
  const judged = compareContents(output.holds, readContents(shape, observed), expected, now);
  const reasons = [...judged.certificate, ...judged.other, ...compareMetadata(shape, observed)];
  return reasons.length > 0 ? { action: "update", reasons } : EDITED;
}

/** With `listUnchanged` off, a fleet's unchanged RBAC is left out, and so need not be rendered. */
export async function fileLines(
  { before, now }: Facts,
  draft: Draft,
  { includes, rotating }: PlanOptions,
  listUnchanged: boolean,
): Promise<Line[]> {
  const { outDir, rendering, expected } = draft;
  const steps = new Map(draft.leaves.map((step) => [step.certificate.id, step]));
  const stepOf = ({ holds }: OutputSpec): LeafStep | undefined =>
    holds.kind === "certificate" ? steps.get(holds.certificate.id) : undefined;
  const fileOf = (path: string): string | undefined => outDir && join(outDir.root, path);
  const secretLine = (output: OutputSpec, { action, reasons }: Verdict): Line => ({
    cluster: output.cluster,
    ref: secretRef(output),
    verdict: { action, reasons },
    notAfter: stepOf(output)?.notAfter,
    file: fileOf(output.path),
  });
  /** With no manifests to compare, the verdict is on what state would render. */
  const inState = ({ output, revision }: Rendered): Verdict => {
    if (outDir !== undefined || before?.outputs.get(output.path)?.[2] === revision) return KEEP;
    return before?.outputs.has(output.path) ? CHANGED : CREATE;
  };

  const lines: Line[] = [];
  for (const [output, item] of rendering.rendered) {
    const { cluster } = output;
    if (!includes(cluster)) continue;
    const [differs, old, step] = [outDir?.differing.has(output), outDir?.differing.get(output), stepOf(output)];
    if (output.kind === "secret") {
      if (differs && old === undefined && step?.action !== "blocked" && step?.action !== "pending")
        lines.push(secretLine(output, CREATE));
      else if (step && step.action !== "keep") lines.push(secretLine(output, step));
      else
        lines.push(
          secretLine(output, old === undefined ? inState(item) : await explainFile(output, old, expected, now)),
        );
    } else if (differs || listUnchanged) {
      const held = new Map(objectsOfFile(old ?? "").map((object) => [keyOf(refOf(object)), object]));
      for (const ref of (await item.objects()).map(refOf))
        lines.push({ cluster, ref, verdict: !differs ? inState(item) : held.delete(keyOf(ref)) ? EDITED : CREATE });
      for (const object of held.values()) lines.push({ cluster, ref: refOf(object), verdict: ORPHAN });
    }
  }
  const unborn = verdictsUnder(draft.state, draft.cas);
  for (const output of rendering.waiting) {
    if (output.kind === "secret" && includes(output.cluster) && !dependsOn(output.holds, rotating))
      lines.push(secretLine(output, waitingVerdict(unborn.get(trustNameOf(output.holds) ?? "") ?? stepOf(output))));
  }
  for (const [path, text] of outDir?.orphans ?? []) {
    for (const ref of objectsOfFile(text).map(refOf))
      lines.push({ cluster: clusterOfPath(path), ref, verdict: ORPHAN, file: fileOf(path) });
  }
  return lines;
}
