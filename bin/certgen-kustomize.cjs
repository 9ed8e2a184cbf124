#!/usr/bin/env node
// `certgen kustomize` under one name, for those versions of kustomize, such as 5.4, that pass a function no arguments.
process.argv.splice(2, 0, "kustomize");
require("./certgen.cjs");
