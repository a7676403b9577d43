// Repeats a trace on V8. The arguments are the module's file, a `Setup` as JSON, and the trace's file.

/**
 * @typedef {object} Setup
 * @property {string} memory The name of the exported memory.
 * @property {[number, number] | null} pages The limits of the memory, if it is imported.
 * @property {[string, keyof typeof STUBS][]} imports
 * @property {string[]} exports The names of the exports that the trace calls.
 */

import { readFileSync } from "node:fs";
import { argv, cpuUsage } from "node:process";

const WRITE = 0;
const PAGE = 65536;

const STUBS = {
  ResizeHeap(/** @type {number} */ size) {
    memory.grow(Math.max(0, Math.ceil((size - memory.buffer.byteLength) / PAGE)));
    return 1;
  },
  Memcpy(/** @type {number} */ to, /** @type {number} */ from, /** @type {number} */ length) {
    new Uint8Array(memory.buffer).copyWithin(to, from, from + length);
  },
  Zero: () => 0,
  Denied: () => -1,
};

/** @type {Setup} */
const setup = JSON.parse(argv[3]);
const compiled = new WebAssembly.Module(new Uint8Array(readFileSync(argv[2])));
const [initial, maximum] = setup.pages ?? [0, 0];
const imported = new WebAssembly.Memory({ initial, maximum });

/** @type {WebAssembly.Imports} */
const imports = {};
for (const { module, name, kind } of WebAssembly.Module.imports(compiled)) {
  const stub = setup.imports.find(([known]) => known === name);
  const unexpected = () => {
    throw new Error(`the module called ${name}`);
  };
  (imports[module] ??= {})[name] = kind === "memory" ? imported : stub ? STUBS[stub[1]] : unexpected;
}
const { exports } = new WebAssembly.Instance(compiled, imports);
const memory = setup.pages ? imported : /** @type {WebAssembly.Memory} */ (exports[setup.memory]);

const trace = new Uint32Array(new Uint8Array(readFileSync(argv[4])).buffer);
let microseconds = 0;
for (let at = 0; at < trace.length; ) {
  const [kind, subject, count] = trace.subarray(at, (at += 3));
  if (kind === WRITE) {
    new Uint8Array(memory.buffer).set(new Uint8Array(trace.buffer, 4 * at, count), subject);
    at += Math.ceil(count / 4);
    continue;
  }
  const callee = /** @type {Function} */ (exports[setup.exports[subject]]);
  const args = Array.from(trace.subarray(at, (at += count)));
  const start = cpuUsage();
  const result = callee(...args);
  const { user, system } = cpuUsage(start);
  microseconds += user + system;
  if ((result ?? 0) >>> 0 !== trace[at++]) throw new Error("a result is not stock's");
}
const checksum = new Uint32Array(memory.buffer).reduce((sum, word) => (Math.imul(sum, 31) + word) >>> 0, 0);
console.log(`${microseconds * 1000} ${checksum}`);
