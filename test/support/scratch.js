import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export default function scratch() {
  const folder = (process.env.CERTGEN_TEST_SCRATCH = mkdtempSync(join(tmpdir(), "certgen-test-")));
  return () => rmSync(folder, { recursive: true, force: true });
}
