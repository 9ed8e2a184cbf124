import { createHash } from "node:crypto";

const mapValues = (table, change) =>
  Object.fromEntries(Object.entries(table).map(([name, value]) => [name, change(value)]));

/** Rewrites a workspace's state, which must not be in a rotation, as format 1 held it. */
export function asFormat1(w, name) {
  const state = w.state(name);
  for (const field of ["format", "checksum", "ties", "removals"]) delete state[field];
  for (const table of ["cas", "keys"])
    state[table] = mapValues(state[table], (entry) => ({ ...entry, key: entry.key.pem }));
  for (const table of ["authorities", "keyPairs"])
    state[table] = mapValues(state[table], ({ active, trusted, retired }) => ({ signer: active, trusted, retired }));
  const checksum = createHash("sha256").update(JSON.stringify(state)).digest("hex");
  w.write(`.certgen/${name}/state.json`, JSON.stringify({ format: 1, checksum, ...state }));
}
