import { describe, expect, it, vi } from "vitest";
import { CertgenError } from "../../src/errors.ts";
import { clusterSignerIssuer } from "../../src/issuers/cluster-signer.ts";
import { LeaseLost } from "../../src/kube/lease.ts";
import { RenewalScheduler } from "../../src/pipeline/renewal-scheduler.ts";
import { WatchLoop } from "../../src/pipeline/watch-loop.ts";
import { TestClock } from "../support/clock.js";

const HOUR = 3_600_000;
const fault = (code) => new CertgenError({ code, message: code, remedy: "" });

function start(round, more = {}) {
  const [clock, log, stop] = [new TestClock(), { warn: vi.fn() }, new AbortController()];
  const loop = new WatchLoop(clock, log);
  const done = loop.run({ round, ...more }, stop.signal);
  return { clock, log, loop, done, stop: () => (stop.abort(), done) };
}

describe("the watch loop", () => {
  it("runs a subject when it falls due, at the earliest time asked for, and those of a lane together", async () => {
    const round = vi.fn();
    const { clock, loop, stop } = start(round);
    for (const [subject, hours] of [
      ["a", 9],
      ["a", 1],
      ["a", 5],
      ["b", 1],
      ["c", 3],
    ])
      loop.schedule(subject, hours * HOUR);
    clock.advance(2 * HOUR);
    await vi.waitFor(() => expect(round.mock.calls).toEqual([[["a", "b"]]]));
    clock.advance(20 * HOUR);
    await vi.waitFor(() => expect(round.mock.calls.slice(1)).toEqual([[["c"]]]));
    await stop();
  });

  it("goes on with other subjects while one hangs, and runs that one again only afterwards", async () => {
    let release;
    const hanging = new Promise((settle) => (release = settle));
    const round = vi.fn(([subject]) => subject === "dead" && hanging);
    const { loop, stop } = start(round, { laneOf: (subject) => subject });
    for (const count of [2, 3]) {
      for (const subject of ["dead", "well"]) loop.schedule(subject);
      await vi.waitFor(() => expect(round).toHaveBeenCalledTimes(count));
    }
    release();
    await vi.waitFor(() => expect(round.mock.calls.flat(2)).toEqual(["dead", "well", "well", "dead"]));
    await stop();
  });

  it("at its start, logs a passing error and tries again, and ends on any other", async () => {
    const round = vi.fn().mockRejectedValueOnce(fault("cluster")).mockRejectedValueOnce(fault("usage"));
    const { clock, log, loop, done } = start(round);
    const ended = expect(done).rejects.toMatchObject({ code: "usage" });
    loop.schedule("a");
    await vi.waitFor(() => expect(log.warn).toHaveBeenCalledOnce());
    clock.advance(HOUR);
    await ended;
  });

  it("ends on no error of ours once it has worked", async () => {
    const round = vi.fn().mockRejectedValueOnce(fault("profile"));
    const { clock, log, loop, stop } = start(round);
    loop.hasWorked = true;
    loop.schedule("a");
    await vi.waitFor(() => (clock.advance(HOUR), expect(round).toHaveBeenCalledTimes(2)));
    await stop();
    expect(log.warn).toHaveBeenCalledOnce();
  });

  it("takes a Lease that was lost in any round for no error, and keeps that work due", async () => {
    const round = vi.fn().mockRejectedValueOnce(new LeaseLost());
    const { clock, log, loop, stop } = start(round);
    loop.schedule("a");
    await vi.waitFor(() => (clock.advance(HOUR), expect(round).toHaveBeenCalledTimes(2)));
    await stop();
    expect(log.warn).not.toHaveBeenCalled();
  });
});

describe("a signer", () => {
  it("is left in peace for longer after each refusal, and that count starts again once it has issued", async () => {
    const clock = new TestClock();
    const renewals = new RenewalScheduler(clock);
    const rests = [];
    for (const refuses of [true, true, true, false, true]) {
      await renewals
        .withSignerBackoff(() => (refuses ? Promise.reject(fault("signer")) : Promise.resolve({ plan: { cas: [] } })))
        .catch(() => {});
      rests.push(Math.round(renewals.remaining / 60_000));
      clock.advance(HOUR);
    }
    expect(rests).toEqual([1, 2, 4, 0, 1]);
  });

  it.each([
    ["its deadline", { wait: 0 }],
    ["its signal", { wait: HOUR, signal: AbortSignal.abort() }],
  ])("is not waited for past %s, even if the request never takes an approval", async (_, patience) => {
    const unapproved = { metadata: { name: "r" } };
    const api = { get: async () => unapproved, replace: async () => unapproved };
    const ask = clusterSignerIssuer({ name: "example.com/s", approve: true }, async () => api, {
      timeout: HOUR,
      clock: new TestClock(),
      ...patience,
    });
    expect(await ask({ wanted: {}, pending: { request: "r" } })).toMatchObject({ kind: "pending" });
  });
});
