// The view of stock's machine code beside Flyjib's. Blocks of the same CLIF block start level.

import { Cursor, holds } from "./cursor.js";
import { button, classes, counted, figure, html, notice } from "./dom.js";
import { idOf } from "./data.js";
import { LINE_HEIGHT } from "./ir.js";
import { SPILLS_EXPLAINED } from "./overview.js";
import { linkTo } from "./place.js";
import { Rows } from "./rows.js";
import { atLine } from "./source.js";

/** @import { Assembly, Size } from "./data.js" */
/** @import { Place } from "./place.js" */
/** @import { Subject, View } from "./stages.js" */

/**
 * @typedef {object} AsmLine
 * @property {string} text
 * @property {"label" | "spill" | "reload" | "directive" | "plain"} kind
 * @property {string | null} origin For a label, its CLIF block.
 * @property {string | null} block The CLIF block that it is in.
 * @property {number} depth The loops around it.
 */

/** The characters that a side has room for, and that a tag takes. */
const [SHORTEST, LONGEST, TAG] = [36, 72, 9];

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
  /** @type {Rows} */
  const rows = new Rows(LINE_HEIGHT, pairs.length, (index) => {
    const halves = pairs[index].map((line, side) => drawHalf(subject, line, side === 1, cursor.sought));
    return html("div", { class: classes("pair", index === cursor.index && "target") }, halves);
  });
  const cursor = new Cursor(rows, pairs.map((pair) => pair.map((line) => line?.text).join("\n")), start, place.find);

  const spillRows = pairs.flatMap((pair, index) => (pair.some(touchesSpillSlot) ? index : []));
  const isSame = JSON.stringify(sides[0]) === JSON.stringify(sides[1]);
  const tools = html(
    "div",
    { class: "tools" },
    cursor.field,
    cursor.tally,
    spillRows.length > 0 && [
      button("Next spill or reload", "n", () => cursor.step(1, spillRows)),
      button("Previous", "p", () => cursor.step(-1, spillRows)),
    ],
    html("span", { class: "faint" }, isSame ? "The two are the same." : "Blocks of the same CLIF block start level."),
  );
  const headings = [sideHeading("Stock", sides[0], func.stock), sideHeading("Flyjib", sides[1], func.flyjib)];
  const above = html("div", { class: "above" }, html("div", { class: "pair heading" }, headings));
  rows.element.addEventListener("scroll", () => (above.scrollLeft = rows.element.scrollLeft));
  const element = html("div", { class: "view assembly" }, tools, above, rows.element);
  // Only what is no instruction, or a table of labels, may be cut short.
  const lengths = [...stock, ...flyjib].map((line) => (line.kind === "directive" ? 0 : line.text.length + (touchesSpillSlot(line) ? TAG : 0)));
  element.style.setProperty("--longest", `${lengths.reduce((most, length) => (length > LONGEST ? most : Math.max(most, length)), SHORTEST)}ch`);
  return { element, settle: () => cursor.settle() };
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
    `${counted(assembly.spill_lines.length, "spill")} (${figure(size.spills)} by loop depth)`,
    `${counted(assembly.reload_lines.length, "reload")} (${figure(size.reloads)} by loop depth)`,
  ];
  return html("div", {}, html("b", {}, name), html("small", { title: SPILLS_EXPLAINED }, facts?.join(" · ")));
}

/**
 * @param {Assembly} assembly
 * @returns {AsmLine[]}
 */
function readListing(assembly) {
  if ("error" in assembly) return [];
  const [spills, reloads] = [new Set(assembly.spill_lines), new Set(assembly.reload_lines)];
  let depth = 0;
  /** @type {string | null} */
  let block = null;
  return assembly.text.trimEnd().split("\n").map((text, index) => {
    const number = /^block(\d+):$/.exec(text)?.[1];
    if (number) {
      const [origin, loops] = assembly.blocks[Number(number)] ?? [null, 0];
      // Branches call it by this name, and CLIF's blocks have other numbers.
      return { text: `label${number}:`, kind: "label", origin, block: (block = origin), depth: (depth = loops) };
    }
    const other = /^\s*(unwind |sequence_point|;)/.test(text) ? "directive" : "plain";
    return { text, kind: spills.has(index) ? "spill" : reloads.has(index) ? "reload" : other, origin: null, block, depth };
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
 * @param {string} sought
 */
function drawHalf({ func, source, stages }, line, isFlyjib, sought) {
  if (!line) return html("div", { class: "half gap" });
  const { text, kind, origin, block, depth } = line;
  const stage = stages.at(isFlyjib ? -1 : 0);
  const style = {
    class: classes("half", kind, `depth-${Math.min(depth, 4)}`, holds(text, sought) && "found"),
    title: text.length > SHORTEST && text.trim(),
    ...atLine(source?.places[stage?.flow.blocks.get(block ?? "")?.offset ?? -1]),
  };
  if (kind !== "label") {
    const [, mnemonic, operands] = /^(\s*\S*)(.*)$/s.exec(text) ?? [];
    const tag = touchesSpillSlot(line) && html("span", { class: "tag" }, kind);
    return html("div", style, html("span", { class: "opcode" }, mnemonic), operands, tag);
  }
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
