// What a table of options is, and the check that options pass, from the command line and from the library alike.
import { fail, withoutKeys } from "../errors.js";
import type { Notice } from "../text/logger.js";
import { quote, suggest } from "../text/words.js";
import { isMapping } from "../yaml/read.js";
import type { Reader } from "./readers.js";

export interface OptionSpec {
  readonly read: Reader<unknown, unknown>;
  /** What its flag does. Without it, the option has no flag. */
  readonly help?: string | undefined;
  /** What help shows after the flag, such as `<dir>`. A switch has none. */
  readonly value?: string;
  readonly short?: string;
  /** Its heading in help, if it is not one of the command's own. */
  readonly heading?: string;
  /** What `--no-NAME` does. */
  readonly negated?: string;
  /** Its flag is parsed, and left out of help. */
  readonly isHidden?: true;
  /** Another spelling in the library. */
  readonly alias?: string;
  /** If it must be given: how to do that. */
  readonly required?: string;
}

export type OptionTable = Readonly<Record<string, OptionSpec>>;

type Accepted<Spec extends OptionSpec> = Required<Spec["read"]>["accepts"];
type RequiredIn<Table> = {
  [Name in keyof Table]: Table[Name] extends { required: string } ? Name : never;
}[keyof Table];
type AliasOf<Spec> = Spec extends { alias: infer Alias extends string } ? Alias : never;

/** What a caller may pass. */
export type Given<Table extends OptionTable> = { readonly [Name in RequiredIn<Table>]: Accepted<Table[Name]> } & {
  readonly [Name in keyof Table]?: Accepted<Table[Name]> | undefined;
} & { readonly [Name in keyof Table as AliasOf<Table[Name]>]?: Accepted<Table[Name]> | undefined };

/** Each option in its one form. */
export type Checked<Table extends OptionTable> = {
  readonly [Name in keyof Table]:
    ReturnType<Table[Name]["read"]> | (Name extends RequiredIn<Table> ? never : undefined);
};

export function flagOf(name: string): string {
  return `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

/** An option that the call does not take is a warning, and not an error: a program may pass one object to several calls. */
export function checkOptions<Table extends OptionTable>(call: string, given: unknown, table: Table): Checked<Table> {
  if (!isMapping(given))
    fail("usage", `${call} takes an object of options.`, 'Pass one, as in { profile: "karmada.yaml" }.');
  const specs = Object.entries(table);
  const options: Record<string, unknown> = {};
  const unknown: string[] = [];
  for (const [spelling, value] of Object.entries(given)) {
    if (value === undefined || value === null) continue;
    const [name, spec] = specs.find(([each, { alias }]) => spelling === each || spelling === alias) ?? [spelling];
    if (spec === undefined) unknown.push(spelling);
    else if (name in options)
      fail("usage", `It is given twice, once as ${spelling}.`, "Keep one spelling.", flagOf(name));
    else options[name] = spec.read(value, flagOf(name));
  }
  const onNotice = options.onNotice as ((notice: Notice) => void) | undefined;
  for (const spelling of unknown) {
    const message = withoutKeys(
      `${call} has no option ${quote(spelling)}, and ignores it. ${suggest(spelling, Object.keys(table))}`,
    );
    // A misspelt option can mean state in the clear, so this is said even to a program that does not listen.
    if (onNotice) onNotice({ level: "warning", message });
    else process.emitWarning(message, "CertgenWarning");
  }
  for (const [name, { required }] of specs)
    if (required !== undefined && !(name in options)) fail("usage", `No ${name} was named.`, required);
  return options as Checked<Table>;
}
