// The view of stock's machine code beside Flyjib's. Blocks of the same CLIF block start level.

import { button, classes, counted, figure, html, notice } from "./dom.js";
import { idOf } from "./data.js";
import { LINE_HEIGHT } from "./ir.js";
import { linkTo } from "./place.js";
import { Rows } from "./rows.js";

/** @import { Assembly, Size } from "./data.js" */
/** @import { Place } from "./place.js" */
/** @import { Subject, View } from "./stages.js" */

/**
 * @typedef {object} AsmLine
 * @property {string} text
 * @property {"label" | "spill" | "reload" | "directive" | "plain"} kind
 * @property {string | null} origin For a label, its CLIF block.
 * @property {number} depth The loops around it.
 */

/**
 * @param {Subject} subject
 * @param {Place} place
 * @returns {View}
 */
export function assemblyView(subject, place) {
  const { func, code } = subject;
  const sides = code ? [code.stock, code.flyjib ?? code.stock] : [];
  const [stock, flyjib] = sides.map(readListing);
  const pairs = alignListings(stock, flyjib);
  const start = pairs.findIndex((pair) => pair.some((line) => place.block && line?.origin === place.block));
  let cursor = start;
  const rows = new Rows(LINE_HEIGHT, pairs.length, (index) => {
    const halves = pairs[index].map((line, side) => drawHalf(subject, line, side === 1));
    return html("div", { class: classes("pair", index === cursor && "target") }, halves);
  });

  const spillRows = pairs.flatMap((pair, index) => (pair.some(touchesSpillSlot) ? index : []));
  /** @param {number | undefined} index */
  const moveTo = (index) => {
    if (index === undefined) return;
    rows.jumpTo((cursor = index));
    rows.redraw();
  };
  const isSame = JSON.stringify(sides[0]) === JSON.stringify(sides[1]);
  const tools = html(
    "div",
    { class: "tools" },
    spillRows.length > 0 && [
      button("Next spill or reload", "n", () => moveTo(spillRows.find((row) => row > cursor) ?? spillRows.at(0))),
      button("Previous", "p", () => moveTo(spillRows.findLast((row) => row < cursor) ?? spillRows.at(-1))),
    ],
    html("span", { class: "faint" }, isSame ? "The two are the same." : "Blocks of the same CLIF block start level."),
  );
  const headings = [sideHeading("Stock", sides[0], func.stock), sideHeading("Flyjib", sides[1], func.flyjib)];
  const element = html("div", { class: "view assembly" }, tools, html("div", { class: "pair heading" }, headings), rows.element);
  return { element, settle: () => rows.jumpTo(Math.max(start, 0)) };
}

/** @param {AsmLine | undefined} line */
function touchesSpillSlot(line) {
  return line?.kind === "spill" || line?.kind === "reload";
}

/**
 * @param {string} name
 * @param {Assembly} assembly
 * @param {Size | null} size
 */
function sideHeading(name, assembly, size) {
  if ("error" in assembly) return html("div", {}, html("b", {}, name), notice(`Cranelift cannot compile it: ${assembly.error}`));
  const facts = size && [
    counted(size.bytes, "byte"),
    `${counted(assembly.spill_lines.length, "spill")} (weighted ${figure(size.spills)})`,
    `${counted(assembly.reload_lines.length, "reload")} (weighted ${figure(size.reloads)})`,
  ];
  return html("div", {}, html("b", {}, name), html("small", {}, facts?.join(" · ")));
}

/**
 * @param {Assembly} assembly
 * @returns {AsmLine[]}
 */
function readListing(assembly) {
  if ("error" in assembly) return [];
  const [spills, reloads] = [new Set(assembly.spill_lines), new Set(assembly.reload_lines)];
  let depth = 0;
  return assembly.text.trimEnd().split("\n").map((text, index) => {
    const number = /^block(\d+):$/.exec(text)?.[1];
    if (number) {
      const [origin, loops] = assembly.blocks[Number(number)] ?? [null, 0];
      // Branches call it by this name, and CLIF's blocks have other numbers.
      return { text: `label${number}:`, kind: "label", origin, depth: (depth = loops) };
    }
    const other = /^\s*(unwind |sequence_point|;)/.test(text) ? "directive" : "plain";
    return { text, kind: spills.has(index) ? "spill" : reloads.has(index) ? "reload" : other, origin: null, depth };
  });
}

/**
 * @param {AsmLine[]} left
 * @param {AsmLine[]} right
 */
function alignListings(left, right) {
  const places = new Map(right.map((line, index) => [line.origin, index]));
  const shared = left.flatMap(({ origin }, from) => {
    const to = origin ? places.get(origin) : undefined;
    return to === undefined ? [] : [{ from, to }];
  });
  /** @type {(AsmLine | undefined)[][]} */
  const pairs = [];
  let [i, j] = [0, 0];
  for (const { from, to } of [...longestRising(shared), { from: left.length, to: right.length }]) {
    while (i < from || j < to) pairs.push([i < from ? left[i++] : undefined, j < to ? right[j++] : undefined]);
  }
  return pairs;
}

/**
 * The most items, in order, whose `to` rises.
 * @template {{to: number}} Item
 * @param {Item[]} items
 */
function longestRising(items) {
  /** @typedef {{item: Item, before: Chain | undefined}} Chain */
  /** @type {Chain[]} For each length, the chain that ends lowest. */
  const best = [];
  for (const item of items) {
    let [low, high] = [0, best.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (best[middle].item.to < item.to) low = middle + 1;
      else high = middle;
    }
    best[low] = { item, before: best[low - 1] };
  }
  const chosen = [];
  for (let chain = best.at(-1); chain; chain = chain.before) chosen.push(chain.item);
  return chosen.reverse();
}

/**
 * @param {Subject} subject
 * @param {AsmLine | undefined} line
 * @param {boolean} isFlyjib
 */
function drawHalf({ func, stages }, line, isFlyjib) {
  if (!line) return html("div", { class: "half gap" });
  const { text, kind, origin, depth } = line;
  const style = { class: classes("half", kind, `depth-${Math.min(depth, 4)}`), title: text.length > 40 && text.trim() };
  if (kind !== "label") {
    const [, mnemonic, operands] = /^(\s*\S*)(.*)$/s.exec(text) ?? [];
    const tag = touchesSpillSlot(line) && html("span", { class: "tag" }, kind);
    return html("div", style, html("span", { class: "opcode" }, mnemonic), operands, tag);
  }
  const stage = stages.at(isFlyjib ? -1 : 0);
  const href = linkTo({ f: idOf(func), view: "ir", stage: stage?.name, block: origin ?? undefined });
  return html(
    "div",
    style,
    `${text}  `,
    origin ? html("a", { href, tabindex: -1 }, origin) : html("span", { class: "comment" }, "on an edge"),
    depth > 0 && html("span", { class: "tag loop" }, `depth ${depth}`),
    origin && stage?.fast.has(origin) && html("span", { class: "tag fast" }, "fast copy"),
  );
}
