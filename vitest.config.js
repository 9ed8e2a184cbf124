import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

/** The one test on real pods that npm test runs. npm run test:pods runs the others. */
export const SMOKE_TEST = "test/pods/smoke.test.js";

/** With no earlier run to go by, vitest begins with the largest files. One of these would then run last, and alone. */
const SLOW = /\/(manual|rotation|migrate|revoke-proof|agents|agents-far|released|undo|package|restarts|rescue)\.test/;

class SlowFirst extends BaseSequencer {
  async sort(files) {
    return (await super.sort(files)).toSorted((a, b) => SLOW.test(b.moduleId) - SLOW.test(a.moduleId));
  }
}

export default defineConfig({
  test: {
    include: ["test/*.test.js", "test/quick/*.test.js", SMOKE_TEST],
    globalSetup: ["test/support/scratch.js", "test/support/setup.js"],
    sequence: { sequencer: SlowFirst },
    testTimeout: 300_000,
    hookTimeout: 180_000,
    // Much of a test's time goes to waiting for a server. freePort has room for four.
    maxWorkers: 4,
  },
});
