// What a person sees of a long run.
import { afterEach, beforeEach, expect, it, onTestFinished, vi } from "vitest";
import { progressListeners } from "../../src/cli/progress.ts";
import { SYSTEM_CLOCK } from "../../src/clock.ts";
import { costLines } from "../../src/report/cost.ts";
import { loggerOf } from "../../src/text/logger.ts";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

function waitingRun(isTTY) {
  const written = [];
  const stderr = { isTTY, columns: 80, write: (text) => written.push(text) };
  const spy = vi.spyOn(process, "stderr", "get").mockReturnValue(stderr);
  onTestFinished(() => spy.mockRestore());
  const log = loggerOf(progressListeners(), SYSTEM_CLOCK);
  log.expect(2);
  log.step("Write");
  log.step("Restart");
  for (let second = 0; second < 35; second++) {
    log.waiting("the rollout of etcd");
    vi.advanceTimersByTime(1000);
  }
  return { written, log };
}

it("gives a log each step, and a line after ten silent seconds, until the run ends", () => {
  const { written, log } = waitingRun(false);
  log.step();
  vi.advanceTimersByTime(60_000);
  expect(written).toEqual([
    "Step 1 of 2: Write.\n",
    "Step 2 of 2: Restart.\n",
    ...[10, 20, 30].map((seconds) => `Step 2 of 2: waiting for the rollout of etcd (${seconds} s)\n`),
  ]);
});

it("gives a terminal one line that it redraws, keeps within the width, and erases at the end", () => {
  const { written, log } = waitingRun(true);
  expect(written.filter((text) => text.includes("\n"))).toHaveLength(2);
  expect(written.at(-1)).toBe("\r\x1b[KStep 2 of 2: waiting for the rollout of etcd (35 s)\r");
  log.waiting(`\x1b[2J${"x".repeat(100)}`);
  vi.advanceTimersByTime(1000);
  expect(written.at(-1).slice("\r\x1b[K".length, -1)).toMatch(/^[ -~]{72,73} \(1 s\)$/);
  log.step();
  expect(written.at(-1)).toBe("\r\x1b[K\r");
});

it("sums up the restarts of a large fleet, and keeps the one that costs something apart", () => {
  const agent = (cluster) => ({ cluster, kind: "Deployment", namespace: "ns", name: "agent", stage: "trust" });
  const restarts = Array.from({ length: 100 }, (_, index) => agent(`m${index}`));
  restarts[50].interrupts = { service: "the shop", why: "it is alone", avoid: "add one" };
  expect(costLines({ restarts, reloads: [] })).toEqual([
    "Workloads to restart:",
    "  m0, m1, m2 and 96 more: Deployment ns/agent, at trust",
    "  m50: Deployment ns/agent, at trust",
    "    INTERRUPTS the shop: it is alone.",
    "    To avoid it: add one.",
  ]);
});
