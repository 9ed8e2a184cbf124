import { defineConfig } from "vitest/config";

/** The one test on real pods that npm test runs. npm run test:pods runs the others. */
export const SMOKE_TEST = "test/pods/smoke.test.js";

export default defineConfig({
  test: {
    include: ["test/*.test.js", "test/quick/*.test.js", SMOKE_TEST],
    globalSetup: ["test/support/scratch.js", "test/support/setup.js"],
    testTimeout: 300_000,
    hookTimeout: 180_000,
    // Much of a test's time goes to waiting for a server. freePort has room for four.
    maxWorkers: 4,
  },
});
