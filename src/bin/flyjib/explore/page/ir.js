// The view of a function's CLIF at one stage, with the changes from the stage before marked.

import { button, classes, counted, html, notice } from "./dom.js";
import { idOf } from "./data.js";
import { labelOf } from "./flow.js";
import { amend, linkTo } from "./place.js";
import { verdictOf } from "./remarks.js";
import { Rows } from "./rows.js";
import { blockTags, stageAt, stageBar } from "./stages.js";

/** @import { Place } from "./place.js" */
/** @import { Line, Remark, Stage, Subject, View } from "./stages.js" */

/** @typedef {Line & {remark?: Remark}} IrRow */

export const LINE_HEIGHT = 19;
const ENTITY = /^(?:v|ss|dss|fn|gv|sig|const|region|block)\d+$/;

let showsRemoved = true;

/**
 * @param {Subject} subject
 * @param {Place} place
 * @returns {View}
 */
export function irView(subject, place) {
  const stage = stageAt(subject, place);
  const lines = irRows(subject, stage);
  const start = lines.findIndex((line) => place.block && labelOf(line.text) === place.block);
  const finder = html("input", { type: "search", placeholder: "Find  ( f )", "aria-label": "Find", "data-key": "f" });
  finder.value = place.find ?? "";

  let cursor = start;
  const links = { f: idOf(subject.func), view: "ir", stage: stage.name };
  const rows = new Rows(LINE_HEIGHT, lines.length, (index) => {
    const row = drawLine(lines[index], stage, links, finder.value);
    row.classList.toggle("target", index === cursor);
    return row;
  });

  /**
   * Goes to the nearest row that passes a test, round the end if need be.
   * @param {1 | -1} direction
   * @param {(index: number) => boolean} test
   */
  const seek = (direction, test) => {
    for (let step = 1; step <= lines.length; step++) {
      const index = (cursor + direction * step + 2 * lines.length) % lines.length;
      if (!test(index)) continue;
      rows.drawn.get(cursor)?.classList.remove("target");
      rows.jumpTo((cursor = index));
      rows.drawn.get(cursor)?.classList.add("target");
      return;
    }
  };
  /** @param {number} index */
  const startsChange = (index) => lines[index].change !== "kept" && (lines[index - 1]?.change ?? "kept") === "kept";
  /** @param {number} index */
  const isFound = (index) => holds(lines[index].text, finder.value);
  const refind = () => {
    amend({ find: finder.value || undefined });
    rows.redraw();
  };

  finder.addEventListener("input", refind);
  finder.addEventListener("keydown", (event) => {
    if (event.key === "Enter") seek(event.shiftKey ? -1 : 1, isFound);
  });
  rows.element.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLElement) || !target.matches(".entity") || !getSelection()?.isCollapsed) return;
    finder.value = finder.value === target.textContent ? "" : (target.textContent ?? "");
    refind();
  });
  const toggleRemoved = () => {
    showsRemoved = !showsRemoved;
    dispatchEvent(new HashChangeEvent("hashchange"));
  };

  const tools = html(
    "div",
    { class: "tools" },
    finder,
    stage.previous && [
      button("Next change", "n", () => seek(1, startsChange)),
      button("Previous", "p", () => seek(-1, startsChange)),
      button(showsRemoved ? "Hide removed lines" : "Show removed lines", "r", toggleRemoved),
    ],
    html("span", { class: "faint" }, counted(stage.lines.length, "line"), stage.previous && `, against ${stage.previous.name}`),
  );
  const lost = !!place.block && start < 0 && notice(`There is no ${place.block} at this stage.`);
  const settle = () => {
    rows.jumpTo(Math.max(start, 0));
    if (finder.value) seek(1, isFound);
  };
  return { element: html("div", { class: "view ir" }, stageBar(subject, place), tools, lost, drawKernels(stage), rows.element), settle };
}

/**
 * The kernels that a loop pass planned on, each folded until it is asked for.
 * @param {Stage} stage
 */
function drawKernels({ kernels }) {
  const folds = kernels.map(([heading, text]) => html("details", {}, html("summary", {}, `Kernel of ${heading}`), html("pre", {}, text)));
  return folds.length > 0 && html("div", { class: "kernels" }, folds);
}

/**
 * The stage's lines, and below each block's label the remarks that were made on it there.
 * @param {Subject} subject
 * @param {Stage} stage
 */
function irRows({ remarks }, stage) {
  /** @type {Map<string | null | undefined, Remark[]>} */
  const byBlock = new Map();
  for (const remark of remarks) {
    if (remark.left !== stage && (remark.applied || remark.given !== stage)) continue;
    if (!byBlock.get(remark.block)?.push(remark)) byBlock.set(remark.block, [remark]);
  }
  /** @type {IrRow[]} */
  const rows = [];
  for (const line of stage.merged) {
    if (line.change === "removed" && !showsRemoved) continue;
    rows.push(line);
    const label = line.change === "removed" ? undefined : labelOf(line.text);
    for (const remark of byBlock.get(label) ?? []) rows.push({ text: remark.message, change: line.change, remark });
  }
  return rows;
}

/**
 * Whether a text holds what is sought. `v1` is not found in `v12`.
 * @param {string} text
 * @param {string} sought
 */
function holds(text, sought) {
  return ENTITY.test(sought) ? text.split(/\W+/).includes(sought) : sought !== "" && text.includes(sought);
}

/**
 * @param {IrRow} row
 * @param {Stage} stage
 * @param {Place} links What a link to a block has besides that block.
 * @param {string} sought
 */
function drawLine({ text, change, remark }, stage, links, sought) {
  if (remark) {
    const verdict = classes("inline-remark", remark.applied ? "applied" : "missed");
    const body = html("span", { class: verdict }, html("b", {}, verdictOf(remark)), " ", text);
    return html("div", { class: "line" }, html("span", { class: "gutter" }), body);
  }
  const [, srcloc, code, comment] = /^(@\w+ )?([^;]*)(.*)$/s.exec(text) ?? [];
  const label = labelOf(text);
  const isOuter = label || text === "}" || text.startsWith("function ");
  const opcode = isOuter ? undefined : /^(?:[^=(]* = )?([a-z]\w*)/.exec(code)?.[1];
  const tokens = code.split(/(\w+)/).map((word) => {
    const found = holds(word, sought) && "found";
    if (ENTITY.test(word) && labelOf(word)) {
      return html("a", { class: classes("block", found), href: linkTo({ ...links, block: word }), tabindex: -1 }, word);
    }
    const kind = ENTITY.test(word) ? "entity" : word === opcode ? "opcode" : /^\d/.test(word) && "literal";
    const style = classes(kind || (/^[if]\d+(x\d+)?$/.test(word) && "type"), found);
    return style ? html("span", { class: style }, word) : word;
  });
  return html(
    "div",
    { class: classes("line", change, label && "label", holds(text, sought) && "holds") },
    html("span", { class: "gutter" }, srcloc),
    html("span", { class: "code" }, !isOuter && "    ", tokens, comment && html("span", { class: "comment" }, comment)),
    label && change !== "removed" && blockTags(stage, label),
  );
}
