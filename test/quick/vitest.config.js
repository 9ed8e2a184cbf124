import { defineConfig } from "vitest/config";

// These tests import the source, so they need no build, and they start no server.
export default defineConfig({
  test: {
    include: ["test/quick/*.test.js"],
    globalSetup: "test/support/scratch.js",
    testTimeout: 60_000,
    maxWorkers: 2,
  },
});
