import { defineConfig } from "vitest/config";
import main, { SMOKE_TEST } from "../../vitest.config.js";

export default defineConfig({
  test: { ...main.test, include: ["test/pods/*.test.js"], exclude: [SMOKE_TEST], maxWorkers: 2 },
});
