// The view of a function's CLIF at one stage, with the changes from the stage before marked.

import { Cursor, ENTITY, holds } from "./cursor.js";
import { button, classes, counted, html, notice } from "./dom.js";
import { idOf } from "./data.js";
import { labelOf } from "./flow.js";
import { here, linkTo } from "./place.js";
import { verdictOf } from "./remarks.js";
import { Rows } from "./rows.js";
import { atLine } from "./source.js";
import { blockTags, followLine, stageAt, stageBar } from "./stages.js";

/** @import { Place } from "./place.js" */
/** @import { Line, Remark, Stage, Subject, View } from "./stages.js" */

/** @typedef {Line & {remark?: Remark}} IrRow */

export const LINE_HEIGHT = 19;

/**
 * @param {Subject} subject
 * @param {Place} place
 * @returns {View}
 */
export function irView(subject, place) {
  const stage = stageAt(subject, place);
  const lines = irRows(subject, stage, place.removed);
  const start = lines.findIndex((line) => place.block && labelOf(line.text) === place.block);
  const links = { f: idOf(subject.func), view: "ir", stage: stage.name, removed: place.removed };
  /** @type {Rows} */
  const rows = new Rows(LINE_HEIGHT, lines.length, (index) => {
    const row = drawLine(subject, lines[index], stage, links, cursor.sought);
    row.classList.toggle("target", index === cursor.index);
    return row;
  });
  const cursor = new Cursor(rows, lines.map(({ text }) => text), start, place.find);
  rows.element.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLElement) || !target.matches(".entity") || !getSelection()?.isCollapsed) return;
    cursor.find(cursor.sought === target.textContent ? "" : (target.textContent ?? ""));
  });

  /** @param {IrRow} row */
  const isOwn = (row) => !row.remark && row.change !== "removed";
  /**
   * What keeps the first line in sight there, at another stage or with other rows.
   * @param {Stage} next
   * @param {string | undefined} removed
   */
  const carry = (next, removed) => {
    const line = followLine(subject.stages, stage, next, lines.slice(0, rows.top()).filter(isOwn).length);
    const others = irRows(subject, next, removed);
    return { removed, find: here().find, top: `${Math.max(others.indexOf(others.filter(isOwn)[line]), 0) * LINE_HEIGHT}` };
  };
  const toggleRemoved = () => location.replace(linkTo({ ...here(), ...carry(stage, place.removed ? undefined : "no") }));

  const changes = lines.flatMap(({ change }, row) => (change !== "kept" && (lines[row - 1]?.change ?? "kept") === "kept" ? row : []));
  const tools = html(
    "div",
    { class: "tools" },
    cursor.field,
    cursor.tally,
    stage.previous && [
      button("Next change", "n", () => cursor.step(1, changes)),
      button("Previous", "p", () => cursor.step(-1, changes)),
      button(place.removed ? "Show removed lines" : "Hide removed lines", "r", toggleRemoved),
    ],
    html("span", { class: "faint" }, counted(stage.lines.length, "line"), stage.previous && `, against ${stage.previous.name}`),
  );
  const lost = !!place.block && start < 0 && notice(`There is no ${place.block} at this stage.`);
  const bar = stageBar(subject, place, (next) => carry(next, place.removed));
  return { element: html("div", { class: "view ir" }, bar, tools, lost, drawKernels(stage), rows.element), settle: () => cursor.settle() };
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
 * @param {string | undefined} removed As in a place.
 */
function irRows({ remarks }, stage, removed) {
  /** @type {Map<string | null | undefined, Remark[]>} */
  const byBlock = new Map();
  for (const remark of remarks) {
    if (remark.left !== stage && (remark.applied || remark.given !== stage)) continue;
    const block = remark.copy ?? remark.block;
    if (!byBlock.get(block)?.push(remark)) byBlock.set(block, [remark]);
  }
  /** @type {IrRow[]} */
  const rows = [];
  for (const line of stage.merged) {
    if (line.change === "removed" && removed) continue;
    rows.push(line);
    const label = line.change === "removed" ? undefined : labelOf(line.text);
    for (const remark of byBlock.get(label) ?? []) rows.push({ text: remark.message, change: line.change, remark });
  }
  return rows;
}

/**
 * @param {Subject} subject
 * @param {IrRow} row
 * @param {Stage} stage
 * @param {Place} links What a link to a block has besides that block.
 * @param {string} sought
 */
function drawLine({ source }, { text, change, remark }, stage, links, sought) {
  if (remark) {
    const verdict = classes("inline-remark", remark.applied ? "applied" : "missed");
    const body = html("span", { class: verdict }, html("b", {}, verdictOf(remark)), " ", text);
    return html("div", { class: "line", ...atLine(remark.source) }, html("span", { class: "gutter" }), body);
  }
  const [, srcloc, code, comment] = /^(@\w+ )?([^;]*)(.*)$/s.exec(text) ?? [];
  const label = labelOf(text);
  const offset = srcloc ? parseInt(srcloc.slice(1), 16) : stage.flow.blocks.get(label ?? "")?.offset;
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
    { class: classes("line", change, label && "label", holds(text, sought) && "holds"), ...atLine(source?.places[offset ?? -1]) },
    html("span", { class: "gutter" }, srcloc),
    html("span", { class: "code" }, !isOuter && "    ", tokens, comment && html("span", { class: "comment" }, comment)),
    label && change !== "removed" && blockTags(stage, label),
  );
}
