// Turns what `run.sh` measured into tables of the least times, as ratios to the first variant's.

import { readFileSync } from "node:fs";

/** @type {Record<string, number>} */
const NANOSECONDS = { ps: 1e-3, ns: 1, µs: 1e3, ms: 1e6, s: 1e9 };
/** @type {Map<string, Map<string, Map<string, number>>>} by group, name and variant */
const times = new Map();
/** @type {Map<string, string>} */
const results = new Map();

/** @param {string} group @param {string} name @param {string} variant @param {number} time */
function note(group, name, variant, time) {
  const rows = times.get(group) ?? new Map();
  const row = rows.get(name) ?? new Map();
  times.set(group, rows.set(name, row.set(variant, Math.min(time, row.get(variant) ?? Infinity))));
}

for (const turn of readFileSync(0, "utf8").split(/^variant /m).slice(1)) {
  const variant = turn.slice(0, turn.indexOf("\n"));
  for (const [, name, compile, run, result] of turn.matchAll(/^(.+)\tcompile (\S+)\trun (\S+)\tresult (.*)$/gm)) {
    if ((results.get(name) ?? result) !== result) throw new Error(`${name} gives ${result} as ${variant}, not ${results.get(name)}`);
    results.set(name, result);
    note("Speed-up", name, variant, Number(run));
    note("Compile time", name, variant, Number(compile));
  }
  for (const [, name, time, unit] of turn.matchAll(/^(\S.*?)\s+time:\s+\[\S+ \S+ (\S+) (\S+)/gm)) {
    note("Speed-up of its own benchmarks", name, variant, Number(time) * NANOSECONDS[unit]);
  }
}

for (const [group, rows] of times) {
  const [base, ...variants] = [...rows.values()][0].keys();
  console.log(`\n| ${group} | ${base} | ${variants.join(" | ")} |\n|---|${"--:|".repeat(variants.length + 1)}`);
  const ratios = [...rows].map(([name, row]) => {
    const [stock, ...others] = [base, ...variants].map((variant) => row.get(variant) ?? NaN);
    const own = others.map((time) => (group === "Compile time" ? time / stock : stock / time));
    console.log(`| ${name} | ${Number((stock / 1e3).toPrecision(3))} µs | ${own.map((ratio) => ratio.toFixed(2)).join(" | ")} |`);
    return own;
  });
  const means = variants.map((_, at) => Math.exp(ratios.reduce((sum, own) => sum + Math.log(own[at]), 0) / ratios.length));
  console.log(`| Geometric mean | | ${means.map((mean) => mean.toFixed(2)).join(" | ")} |`);
}
