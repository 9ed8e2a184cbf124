// The check of a CA that another has signed, before it is stored. It is the same whoever signed it.
import { fail } from "../errors.js";
import { type CaChain, checkCa, firstToEnd, pathLengthFault } from "../pki/ca-files.js";
import type { Certificate } from "../pki/certificate.js";
import { whyRefused } from "../pki/judge.js";
import { sansMissing } from "../pki/names.js";
import type { Identity } from "../pki/x509.js";
import { lineageOf, type NewCa, type Spec } from "../profile/spec.js";
import { groupBy, sameSet } from "../text/lists.js";
import { day, DAY, span } from "../text/time.js";
import { some } from "../text/words.js";
import { subjectText, usageText } from "./compare.js";
import { restrictionsIn } from "./restrictions.js";

type Leaf = Identity & { readonly id: string };

function leavesByAuthority({ authorities, certificates }: Spec): Map<string, [string, Leaf][]> {
  const others = [...authorities.values()].flatMap(({ name: authority, source }) =>
    source.kind === "own" && source.signs.length > 0
      ? ({ id: `a workload of ${authority}`, authority, role: "peer", cn: "", o: [], sans: source.signs } as const)
      : [],
  );
  const pairs = [...certificates.values(), ...others].flatMap((leaf) =>
    lineageOf(authorities, leaf.authority).map((each): [string, Leaf] => [each, leaf]),
  );
  return groupBy(pairs, ([authority]) => authority);
}

const known = new WeakMap<Spec, ReturnType<typeof leavesByAuthority>>();

/** All that is signed by this authority or by one below it, by certgen or by a program that is given the key. */
function leavesUnder(spec: Spec, name: string): Leaf[] {
  const all = known.get(spec) ?? leavesByAuthority(spec);
  known.set(spec, all);
  return (all.get(name) ?? []).map(([, leaf]) => leaf);
}

export interface CaAnswer extends CaChain {
  /** The authority's. */
  readonly name: string;
  readonly wanted: Pick<NewCa, "pathLength"> & Partial<NewCa>;
  /** The certificate that it is to take the place of. */
  readonly renews?: Certificate | undefined;
}

/** `where` names the file or the signer. */
export async function checkAnswer(spec: Spec, answer: CaAnswer, now: number, where: string): Promise<void> {
  const { name, certificate, above, wanted } = answer;
  const again = "Nothing was stored. Have the same request signed again";
  checkCa(answer, now, where);
  if (!certificate.subject) fail("ca-invalid", `The CA of ${name} has no subject.`, `${again}, with one.`, where);
  const tooShort = pathLengthFault(answer, wanted.pathLength);
  if (tooShort)
    fail(
      "ca-invalid",
      `${tooShort}, so no chain from ${name} would verify.`,
      `${again}: with a longer path length, or by a CA that allows another below it.`,
      where,
    );
  const refused = above.length > 0 ? whyRefused(certificate, above, above.slice(-1)) : undefined;
  if (refused) fail("ca-invalid", `Go refuses the CA of ${name}: it ${refused}.`, `${again}, without that.`, where);
  const restriction = await restrictionsIn([certificate, ...above]);
  const forbidden = leavesUnder(spec, name).flatMap((leaf) => {
    const why = restriction(leaf);
    return why ? `${why}, which ${leaf.id} needs` : [];
  });
  if (forbidden.length > 0)
    fail(
      "name-constraints",
      `${forbidden[0] ?? ""}.`,
      [...forbidden.slice(1, 10).map((line) => `${line}.`), `${again} without that limit, or change the profile.`].join(
        "\n",
      ),
      where,
    );
}

/** Each continues "The signer …". */
export async function changesIn({ certificate, above, wanted, renews }: CaAnswer, now: number): Promise<string[]> {
  const [{ hasNameConstraints }, { keyIdentifierOf }] = await Promise.all([
    import("../pki/constraints.js"),
    import("../pki/x509.js"),
  ]);
  const { cn = "", o = [], sans = [], pathLength } = renews ?? wanted;
  const life = certificate.notAfter - now;
  const [asked = life, first] = [wanted.validity, firstToEnd({ certificate, above })];
  const dropped = sansMissing(sans, certificate.sans).map(({ value }) => value);
  const isSubjectKept =
    renews ??
    (certificate.cn === cn && sameSet(certificate.o, o) && certificate.subject.split("\n").length === 1 + o.length);
  const identifiers = [renews ?? certificate, certificate].map((each) =>
    Buffer.from(keyIdentifierOf(each)).toString("hex"),
  );
  const changes: [boolean, string][] = [
    [
      !isSubjectKept,
      `changed the subject from ${subjectText({ cn, o })} to ${certificate.subject.replaceAll("\n", ", ")}`,
    ],
    [Math.abs(life - asked) > asked / 20, `gave it ${span(life)}, and the profile says ${span(asked)}`],
    [
      first.notAfter < certificate.notAfter - DAY,
      `put it under ${first.label}, which ends on ${day(first.notAfter)}, and this CA with it`,
    ],
    [certificate.pathLength !== pathLength, `set the path length to ${certificate.pathLength ?? "no limit"}`],
    [String(certificate.usages) !== String(renews?.usages), `set the usages to ${usageText(certificate.usages)}`],
    [
      [certificate, ...above].some(hasNameConstraints),
      "has set name constraints. Today's names fit them, and a name that you add must fit too",
    ],
    [dropped.length > 0, `left out the names ${some(dropped)}`],
    [
      identifiers[0] !== identifiers[1],
      "changed the key identifier, so Python and Node refuse its servers until you renew them with --renew all",
    ],
  ];
  return changes.flatMap(([holds, what]) => (holds ? what : []));
}
