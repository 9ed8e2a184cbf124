#!/usr/bin/env node
// Starts dist/cli.cjs from the V8 code cache that the build made. Another version of Node ignores it and compiles.
const { existsSync, readFileSync, writeFileSync } = require("node:fs");
const { availableParallelism } = require("node:os");
const { pathToFileURL } = require("node:url");
const { Script } = require("node:vm");

// libuv makes keys on its thread pool, and reads the pool's size once, at first use.
process.env.UV_THREADPOOL_SIZE ??= String(Math.max(4, availableParallelism()));

const filename = require("node:path").join(__dirname, "../dist/cli.cjs");
const cache = `${filename}.cache`;
const cachedData = existsSync(cache) ? readFileSync(cache) : undefined;
const script = new Script(readFileSync(filename, "utf8"), { filename, cachedData });
if (process.env.CERTGEN_WRITE_CODE_CACHE) process.on("exit", () => writeFileSync(cache, script.createCachedData()));
script.runInThisContext()(require, pathToFileURL(filename).href);
