#!/usr/bin/env node
// libuv makes keys on its thread pool, and reads the pool's size once, before the first module is loaded.
process.env.UV_THREADPOOL_SIZE ??= String(Math.max(4, require("node:os").availableParallelism()));
import("../dist/cli.js");
