// A rotation of a fleet of the tests' small agents, on real apiservers.
import { Fleet } from "../test/support/fleet.js";
import { folder } from "./measure.js";

/** With Karmada's own Lease of 15 s. */
export async function rotationOf(count, isFar) {
  Object.assign(process.env, { CERTGEN_TEST_SCRATCH: folder(), VITEST_POOL_ID: "0" });
  const fleet = new Fleet(15);
  try {
    await fleet.start();
    await fleet.attach(Object.fromEntries(Array.from({ length: count }, (_, index) => [`member-${index}`, { isFar }])));
    const start = performance.now();
    await fleet.w.ok(["rotate-ca", "main", "--auto", "--set", `agentServer=${fleet.url}`, ...fleet.args]);
    return performance.now() - start;
  } finally {
    await fleet.stop();
  }
}
