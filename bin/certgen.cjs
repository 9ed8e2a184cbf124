#!/usr/bin/env node
// Starts the scripts in dist/ from the V8 code caches that the build made. Another version of Node compiles them anew.
const { existsSync, readFileSync, writeFileSync } = require("node:fs");
const { availableParallelism } = require("node:os");
const { join } = require("node:path");
const { pathToFileURL } = require("node:url");
const { Script } = require("node:vm");

// libuv makes keys on its thread pool, and reads the pool's size once, at first use.
process.env.UV_THREADPOOL_SIZE ??= String(Math.max(4, availableParallelism()));

const loaded = new Map();

function load(name) {
  if (loaded.has(name)) return loaded.get(name).exports;
  const filename = join(__dirname, "../dist", `${name}.script`);
  const cache = `${filename}.cache`;
  const cachedData = existsSync(cache) ? readFileSync(cache) : undefined;
  const script = new Script(readFileSync(filename, "utf8"), { filename, cachedData });
  if (process.env.CERTGEN_WRITE_CODE_CACHE) process.on("exit", () => writeFileSync(cache, script.createCachedData()));
  const module = { exports: {} };
  loaded.set(name, module);
  script.runInThisContext()(require, module, load, pathToFileURL(filename).href);
  return module.exports;
}

load("cli");
