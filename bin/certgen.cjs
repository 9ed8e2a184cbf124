#!/usr/bin/env node
const { enableCompileCache } = require("node:module");
const { availableParallelism } = require("node:os");

// libuv makes keys on its thread pool, and reads the pool's size once, at first use.
process.env.UV_THREADPOOL_SIZE ??= String(Math.max(4, availableParallelism()));
// Node 22.8 and later keep compiled code between runs, apart for each version of Node.
enableCompileCache?.();
// Reading the source maps takes time, and only a stack trace needs them.
if (process.env.CERTGEN_DEBUG) process.setSourceMapsEnabled(true);

require("../dist/cli.cjs");
