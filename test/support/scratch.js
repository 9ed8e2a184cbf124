import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

export default function scratch() {
  const folder = (process.env.CERTGEN_TEST_SCRATCH = mkdtempSync(join(tmpdir(), "certgen-test-")));
  // Blocking here for the minute that this can take would keep vitest from seeing its last worker end.
  return () => rm(folder, { recursive: true, force: true });
}
