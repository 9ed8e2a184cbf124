import { Argument } from "commander";
import { acceptCas, cancelCaRequest, requestCas } from "../api/calls.js";
import { CA_ACCEPT, CA_CANCEL, CA_REQUEST } from "../api/command-options.js";
import type { AcceptCasOptions, CancelCaRequestOptions, RequestCasOptions } from "../api/options.js";
import type { AcceptReport } from "../commands/ca/accept.js";
import { printable, quote, some } from "../text/words.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { section } from "./report-text.js";
import { printAs, table } from "./terminal.js";

const request: Declaration = {
  description: "write the request of each CA that waits for a signature",
  argument: new Argument("[name...]", "only these authorities, due or not"),
  options: CA_REQUEST,
  examples: ["certgen ca request --dir requests", "certgen ca request main --dir requests"],
  async action(name: string[], flags: Flags<Omit<RequestCasOptions, "name">>) {
    const requests = await requestCas({ ...optionsOf(flags), name });
    const rows = requests.map(({ file, kind, cn, validity, pathLength }) =>
      [file, kind, cn, validity, String(pathLength)].map(printable),
    );
    printAs(flags.output, { requests }, () =>
      rows.length > 0
        ? [
            ...table([["FILE", "CA", "CN", "LIFE", "PATH LENGTH"], ...rows]),
            "Have each signed as a CA. Then: certgen ca accept FILE... --root FILE",
          ]
        : ["No CA waits for a signature."],
    );
  },
};

function acceptText({ accepted, next }: AcceptReport, dryRun: boolean | undefined): string[] {
  const rows = accepted.map(({ action, name, fingerprint, notAfter, root }) =>
    [
      action,
      name,
      fingerprint.slice(0, 12),
      notAfter.slice(0, 10),
      `${quote(root.cn)} (${root.fingerprint.slice(0, 12)})`,
    ].map(printable),
  );
  return [
    ...table([["ACTION", "AUTHORITY", "CA", "UNTIL", "ROOT"], ...rows]),
    ...section(
      "The signer:",
      accepted.flatMap(({ name, changes }) => changes.map((change) => `${name}: ${change}.`)),
    ),
    "",
    ...(dryRun ? ["Dry run: nothing was written."] : next.map(printable)),
  ];
}

const accept: Declaration = {
  description: "check the signed CAs, and take them into state",
  argument: new Argument("<file...>", "the answers and the CAs above them, as PEM, DER or PKCS#7, in any order"),
  options: CA_ACCEPT,
  examples: ["certgen ca accept answers/*.crt --root company-root.crt"],
  async action(file: string[], flags: Flags<Omit<AcceptCasOptions, "file">>) {
    const report = await acceptCas({ ...optionsOf(flags), file });
    printAs(flags.output, report, () => acceptText(report, flags.dryRun));
  },
};

const cancel: Declaration = {
  description: "withdraw a request, and forget its key",
  argument: new Argument("<name|all>", "an authority"),
  options: CA_CANCEL,
  examples: ["certgen ca cancel main"],
  async action(name: string, flags: Flags<Omit<CancelCaRequestOptions, "name">>) {
    const report = await cancelCaRequest({ ...optionsOf(flags), name });
    printAs(flags.output, report, () => [
      `Withdrawn: ${some(report.cancelled)}. No answer to that can be taken in any more.`,
      ...section(
        "These keys stay in their store, where the next request finds them unless you delete them:",
        report.unneededKeys,
      ),
    ]);
  },
};

export const declaration: Declaration = {
  description: "have the CAs signed by your company's",
  subcommands: { request, accept, cancel },
};
