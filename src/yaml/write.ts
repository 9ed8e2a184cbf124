import * as yaml from "js-yaml";

const PLAIN = /^(?!(y|n|yes|no|on|off|true|false|null)$)[a-z][\w./+=-]*$/i;

/** kubectl reads YAML 1.1, in which `0X1F`, `1_0` and `on` are not text. So only plain words go unquoted. */
const quoteText: yaml.ScalarStyleRule = (layout) => {
  if (layout.node.tag.endsWith(":str") && !PLAIN.test(layout.node.value))
    layout.style = yaml.SCALAR_STYLE.DOUBLE_QUOTED;
};

const OPTIONS: yaml.DumpOptions = {
  schema: yaml.CORE_SCHEMA,
  noRefs: true,
  lineWidth: -1,
  skipInvalid: true,
  scalarStyleRules: [quoteText],
};

export function toYaml(documents: readonly unknown[]): string {
  return documents.map((document) => yaml.dump(document, OPTIONS)).join("---\n");
}
