// The first view: what happened to the whole file.

import { classes, counted, figure, html, notice, table } from "./dom.js";
import { countNotes, gist } from "./data.js";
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
  ["n p", "next and previous change"], ["f", "find"], ["o", "overview"], ["t", "light or dark"],
];
const FIRST_REASONS = 12;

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
    html("div", { class: "tiles" }, tiles),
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
export function percentChange(stock, flyjib) {
  const percent = (100 * Math.abs(flyjib - stock)) / stock;
  const sign = flyjib > stock ? "+" : "−";
  const text = stock === flyjib ? "same" : stock === 0 ? `+${figure(flyjib)}` : `${sign}${percent.toFixed(percent < 10 ? 1 : 0)}%`;
  return html("span", { class: classes("change", flyjib < stock && "less", flyjib > stock && "more") }, text);
}

/** @type {[keyof Size, string][]} */
export const MEASURES = [["bytes", "Bytes of code"], ["spills", "Weighted spills"], ["reloads", "Weighted reloads"]];

/** @param {Func[]} functions */
function codeSection(functions) {
  const sizes = functions.flatMap(({ stock, flyjib }) => (stock && flyjib ? [[stock, flyjib]] : []));
  const rows = MEASURES.map(([measure, name]) => {
    const [stock, flyjib] = [0, 1].map((side) => sizes.reduce((sum, pair) => sum + pair[side][measure], 0));
    return [name, figure(stock), figure(flyjib), percentChange(stock, flyjib)];
  });
  const lacking = functions.length - sizes.length;
  return html(
    "section",
    { id: "sizes" },
    html("h2", {}, "Machine code", html("small", {}, "a spill or reload counts ten times for each loop around it, up to four")),
    table(["", "#Stock", "#Flyjib", "#Change"], rows),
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
      [summary, html("div", { class: "faint" }, describeCounters(counters))],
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
    const why = gist(message);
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
