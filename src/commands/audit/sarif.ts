import { isAbsolute, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { describePlace, type Place } from "../../inventory/place.js";
import { digest } from "../../pki/digest.js";
import { AUDIT_RULES } from "../../profile/spec.js";
import { printable } from "../../text/words.js";
import type { AuditReport, Finding, Severity } from "./types.js";

const LEVELS: Record<Severity, string> = { critical: "error", high: "error", medium: "warning", low: "note" };

/** In a SARIF message, brackets make a link and braces a placeholder. */
const plain = (text: string): { text: string } => ({
  text: printable(text)
    .replace(/[[\]\\]/g, "\\$&")
    .replace(/[{}]/g, "$&$&"),
});

/** Code scanning wants a file for every result, so an object in a live cluster gets a path-like name. */
function uriOf(place: Place): string {
  const path = place.file === undefined ? describePlace(place, true).replace(/:? /g, "/") : relative(".", place.file);
  const outside = place.file !== undefined && (path.startsWith("..") || isAbsolute(path));
  return outside
    ? pathToFileURL(place.file).href
    : path
        .split(/[/\\]/)
        .map((part) => encodeURIComponent(Buffer.from(part).toString()))
        .join("/");
}

export function toSarif({ findings }: AuditReport): unknown {
  const location = (place: Place): unknown => ({
    physicalLocation: { artifactLocation: { uri: uriOf(place) }, region: { startLine: 1 } },
    logicalLocations: [{ fullyQualifiedName: printable(describePlace(place, true)), kind: "resource" }],
  });
  const rules = Object.entries(AUDIT_RULES).map(([id, text]) => ({
    id,
    shortDescription: { text },
    properties: { tags: ["security"] },
  }));
  const resultOf = ({ rule, severity, where, message, remedy, accepted }: Finding): unknown => ({
    ruleId: rule,
    level: LEVELS[severity],
    message: plain(`${message} ${remedy}`),
    locations: where.map(location),
    partialFingerprints: { "places/v1": digest([rule, where]) },
    suppressions:
      accepted === undefined ? [] : [{ kind: "external", status: "accepted", justification: printable(accepted) }],
    properties: { severity },
  });
  // GitHub ignores suppressions, and would keep an accepted finding open for as long as it is among the results.
  const resultsOf = (isAccepted: boolean): unknown[] =>
    findings.filter(({ accepted }) => (accepted !== undefined) === isAccepted).map(resultOf);
  return {
    $schema: "https://json.schemastore.org/sarif-2.1.0.json",
    version: "2.1.0",
    runs: [
      {
        tool: { driver: { name: "certgen", rules } },
        results: resultsOf(false),
        properties: { accepted: resultsOf(true) },
      },
    ],
  };
}
