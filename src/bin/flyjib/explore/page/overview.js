// The first view: what happened to the whole file.

import { classes, counted, figure, html, notice, percent, table } from "./dom.js";
import { countNotes, gist, idOf } from "./data.js";
import { linkTo } from "./place.js";
import { describeCounters } from "./remarks.js";

/** @import { About, Func, Index, Size } from "./data.js" */
/** @import { View } from "./stages.js" */

export const STATUSES = {
  changed: "A pass rewrote it.",
  unchanged: "The passes ran, and left it as it was.",
  declined: "It was not given to the passes, and has stock code.",
  failed: "Something went wrong, and it has stock code.",
};
const KINDS = { module: "Wasm module", component: "Wasm component", clif: "CLIF" };
const KEYS = [
  ["/", "search"], ["j k", "next and previous function"], ["1 2 3 4", "views"], ["[ ]", "stages"],
  ["n p", "next and previous change"], ["f", "find"], ["o", "overview"], ["s", "sidebar"], ["t", "light or dark"],
];
const FIRST_REASONS = 12;
const HOTTEST_LOOPS = 20;
export const SPILLS_EXPLAINED = "a spill stores a register on the stack and a reload fetches it; by loop depth, each counts ten times for each loop around it, up to four";

/**
 * @param {Index} index
 * @returns {View}
 */
export function overview({ about, functions }) {
  const facts = [KINDS[about.kind], counted(about.total, "function"), about.target, about.settings, `Flyjib ${about.version}`];
  const tiles = Object.entries(STATUSES).map(([status, meaning]) => {
    const count = functions.filter((func) => func.status === status).length;
    const tile = { class: `tile ${status}`, href: linkTo({ show: status, q: "" }) };
    const isShown = count > 0 || status !== "failed";
    return isShown && html("a", tile, html("b", {}, figure(count)), status, html("small", {}, meaning));
  });
  const keys = KEYS.map(([key, use]) => html("span", {}, key.split(" ").map((k) => html("kbd", {}, k)), ` ${use}`));
  const element = html(
    "div",
    { class: "prose", id: "overview", tabindex: 0 },
    html("h1", {}, about.file),
    html("p", { class: "faint" }, facts.filter(Boolean).join(" · ")),
    about.patterns.length > 0 &&
      notice(`This page has the ${figure(functions.length)} of ${counted(about.total, "function")} that --function chose: ${about.patterns.join(", ")}`),
    about.left_out > 0 &&
      notice(`To stay within --size-limit, this page lacks the code of ${counted(about.left_out, "function")}. `,
        "It has all figures and remarks. Get the rest with --function PATTERN, or --size-limit 0."),
    about.stripped && functions.some((func) => func.name.startsWith("wasm[")) &&
      notice("This binary has no names for its functions. To keep them, link without --strip-all or -s, give wasm-opt -g, ",
        "and in Cargo set strip = false. To get source lines too, compile with -g, or with debug = 1 in Cargo."),
    html("div", { class: "tiles" }, tiles),
    hottestSection(functions),
    codeSection(functions),
    passesSection(about, functions),
    reasonsSection(functions),
    html("section", {}, html("h2", {}, "Keys"), html("p", { class: "keys" }, keys)),
  );
  return { element };
}

/**
 * @param {number} stock
 * @param {number} flyjib
 */
export function describeChange(stock, flyjib) {
  const [change, ratio] = [(100 * Math.abs(flyjib - stock)) / stock, flyjib / stock];
  let text = `${flyjib > stock ? "+" : "−"}${change.toFixed(change < 10 ? 1 : 0)}%`;
  if (stock === flyjib) text = "same";
  else if (stock === 0) text = "new";
  else if (ratio >= 2) text = `×${ratio < 10 ? ratio.toFixed(1) : figure(Math.round(ratio))}`;
  return html("span", { class: classes("change", flyjib < stock && "less", flyjib > stock && "more") }, text);
}

/** @type {[keyof Size, string][]} */
export const MEASURES = [["bytes", "Bytes of code"], ["spills", "Spills by loop depth"], ["reloads", "Reloads by loop depth"]];

/** @param {Func[]} functions */
function hottestSection(functions) {
  const loops = functions.flatMap((func) => func.steps.flatMap((step) => step.notes).flatMap((note, number) => (note.share ? { func, note, number } : [])));
  const rows = loops.sort((a, b) => (b.note.share ?? 0) - (a.note.share ?? 0)).slice(0, HOTTEST_LOOPS).map(({ func, note, number }) => [
    percent(note.share ?? 0),
    [html("a", { href: linkTo({ f: idOf(func), remark: `${number}` }) }, func.name), html("div", { class: "faint" }, note.source?.join(":"))],
    html("span", { class: note.applied ? "applied" : "missed" }, html("b", { class: "verdict" }, note.applied ? "✓ " : "✗ "), note.message),
  ]);
  const heading = html("h2", {}, "Hottest loops", html("small", {}, "by their part of the instructions of the recorded run"));
  return rows.length > 0 && html("section", { id: "hottest" }, heading, table(["#Part", "Loop", "Verdict"], rows));
}

/** @param {Func[]} functions */
function codeSection(functions) {
  const listed = functions.filter((func) => func.stock && func.flyjib);
  const tables = [false, true].map((hasCopy) => {
    const group = listed.filter((func) => func.steps.some((step) => step.fast_copies > 0) === hasCopy);
    const rows = MEASURES.map(([measure, name]) => {
      /** @param {"stock" | "flyjib"} side */
      const total = (side) => group.reduce((sum, func) => sum + (func[side]?.[measure] ?? 0), 0);
      return [name, figure(total("stock")), figure(total("flyjib")), describeChange(total("stock"), total("flyjib"))];
    });
    const heading = `${counted(group.length, "function")} with ${hasCopy ? "a" : "no"} fast copy`;
    return group.length > 0 && table([heading, "#Stock", "#Flyjib", "#Change"], rows);
  });
  const lacking = functions.length - listed.length;
  return html(
    "section",
    { id: "sizes" },
    html("h2", {}, "Machine code", html("small", {}, SPILLS_EXPLAINED)),
    html("div", { class: "abreast" }, tables),
    tables[1] && html("p", { class: "faint" }, "A fast copy stands beside its loop and may nest deeper, so its figures can grow while less code runs."),
    lacking > 0 && notice(`Not counted: ${counted(lacking, "function")} with no listing.`),
  );
}

/**
 * @param {About} about
 * @param {Func[]} functions
 */
function passesSection(about, functions) {
  const rows = about.passes.map(({ name, summary }) => {
    const steps = functions.flatMap((func) => func.steps.filter((step) => step.pass === name));
    /** @type {Record<string, number>} */
    const counters = {};
    for (const [counter, count] of steps.flatMap((step) => Object.entries(step.counters))) {
      counters[counter] = (counters[counter] ?? 0) + count;
    }
    const changed = steps.filter((step) => step.outcome === "changed").length;
    return [
      html("b", {}, name),
      changed > 0 ? html("a", { href: linkTo({ show: `by:${name}`, q: "" }) }, figure(changed)) : "0",
      figure(countNotes(steps, true)),
      figure(countNotes(steps, false)),
      [html("div", { class: "sentence" }, summary), html("div", { class: "faint" }, describeCounters(counters))],
    ];
  });
  const body = rows.length > 0 ? table(["Pass", "#Functions changed", "#✓", "#✗", "What it does"], rows) : notice("No pass ran.");
  return html("section", { id: "passes" }, html("h2", {}, "Passes", html("small", {}, "with their remarks on what was done ✓ and what was not ✗")), body);
}

/** @param {Func[]} functions */
function reasonsSection(functions) {
  /** @type {Map<string, {who: string, why: string, count: number}>} */
  const reasons = new Map();
  /** @type {(who: string, message: string) => void} */
  const tell = (who, message) => {
    const why = gist(message.replace(/ \(the \w+ at .*\)$/, ""));
    reasons.set(who + why, { who, why, count: 1 + (reasons.get(who + why)?.count ?? 0) });
  };
  for (const { status, reason, steps } of functions) {
    if (reason) tell(status, reason);
    for (const { pass, notes } of steps) notes.forEach((note) => note.applied || tell(pass, note.message));
  }
  if (reasons.size === 0) return null;
  const rows = [...reasons.values()]
    .sort((a, b) => b.count - a.count)
    .map(({ who, why, count }) => [figure(count), who, html("a", { href: linkTo({ show: "all", q: `why:${why}` }) }, why)]);
  const headings = ["#Times", "Pass", "Reason"];
  const rest = rows.slice(FIRST_REASONS);
  return html(
    "section",
    { id: "reasons" },
    html("h2", {}, "Why not more"),
    table(headings, rows.slice(0, FIRST_REASONS)),
    rest.length > 0 && html("details", {}, html("summary", {}, counted(rest.length, "rarer reason")), table(headings, rest)),
  );
}
