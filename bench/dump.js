import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { dump, load } from "js-yaml";

/** Karmada's Secrets in the middle of others of 4 KB each, as one kubectl list. */
export function writeDump(cwd, count) {
  const host = join(cwd, "out/karmada-host/karmada-system");
  const items = Array.from({ length: count }, (_, index) => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: `other-${index}`, namespace: "karmada-system" },
    data: { value: randomBytes(3000).toString("base64") },
  }));
  items.splice(count / 2, 0, ...readdirSync(host).map((name) => load(readFileSync(join(host, name), "utf8"))));
  const file = join(cwd, `dump-${count}.yaml`);
  writeFileSync(file, dump({ apiVersion: "v1", kind: "List", items }, { lineWidth: -1 }));
  return file;
}
