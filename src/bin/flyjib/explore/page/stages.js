// A function's stages, rebuilt from their differences, and the bar that chooses among them.

import { html, notice } from "./dom.js";
import { idOf } from "./data.js";
import { readFlow } from "./flow.js";
import { linkTo } from "./place.js";

/** @import { About, Code, Edit, Excerpt, Func, Note } from "./data.js" */
/** @import { Flow } from "./flow.js" */
/** @import { Place } from "./place.js" */

/**
 * @typedef {{text: string, change: "kept" | "added" | "removed"}} Line
 *
 * A note, with its pass and the stage that the pass was given and the one that it left.
 * @typedef {Note & {pass: string, given?: Stage, left?: Stage}} Remark
 *
 * A function that is open. It has no code and no stages if the page lacks them.
 * @typedef {{about: About, func: Func, code: Code | null, source: Excerpt | null, stages: Stage[], remarks: Remark[]}} Subject
 *
 * What a view gives. `settle` is called once the element is in the document.
 * @typedef {{element: HTMLElement, settle?: () => void}} View
 */

export class Stage {
  /** @type {Flow | undefined} */
  #flow;
  /** @type {Set<string> | undefined} */
  #fast;

  /**
   * @param {Code["stages"][number]} packed
   * @param {Stage | undefined} previous
   */
  constructor({ name, edits, fast_copies, kernels }, previous) {
    this.name = name;
    this.previous = previous;
    this.fastEntries = fast_copies;
    this.kernels = kernels;
    /** The lines of this stage and of the one before, merged. */
    this.merged = merge(previous?.lines ?? [], edits, previous ? "added" : "kept");
    /** @type {string[]} */
    this.lines = this.merged.filter((line) => line.change !== "removed").map((line) => line.text);
    this.added = this.merged.filter((line) => line.change === "added").length;
    this.removed = this.merged.length - this.lines.length;
  }

  get flow() {
    return (this.#flow ??= readFlow(this.lines));
  }

  /**
   * The blocks of fast copies: those that were, and the new ones that one of them dominates.
   * @returns {Set<string>}
   */
  get fast() {
    if (this.#fast) return this.#fast;
    const fast = new Set([...(this.previous?.fast ?? []), ...this.fastEntries]);
    for (const { name, dominator } of fast.size > 0 ? this.flow.reached : []) {
      if (dominator && fast.has(dominator.name) && !this.previous?.flow.blocks.has(name)) fast.add(name);
    }
    return (this.#fast = fast);
  }
}

/**
 * @param {string[]} old
 * @param {Edit[]} edits
 * @param {Line["change"]} news What to call the lines that the edits bring.
 */
function merge(old, edits, news) {
  /** @type {Line[]} */
  const lines = [];
  let next = 0;
  for (const [keep, drop, add] of edits) {
    for (let i = 0; i < keep + drop; i++) lines.push({ text: old[next++], change: i < keep ? "kept" : "removed" });
    for (const text of add) lines.push({ text, change: news });
  }
  return lines;
}

/**
 * @param {About} about
 * @param {Func} func
 * @param {Code | null} code
 * @param {Excerpt | null} source
 * @returns {Subject}
 */
export function openFunction(about, func, code, source) {
  /** @type {Stage[]} */
  const stages = [];
  for (const packed of code?.stages ?? []) stages.push(new Stage(packed, stages.at(-1)));

  /** @type {Remark[]} */
  const remarks = [];
  let given = stages.at(0);
  for (const name of pipeline(about)) {
    const left = stages.find((stage) => stage.name === name) ?? given;
    for (const note of func.steps.find((step) => step.pass === name)?.notes ?? []) {
      remarks.push({ ...note, pass: name, given, left });
    }
    given = left;
  }
  return { about, func, code, source, stages, remarks };
}

/**
 * The name of every stage that a function may have.
 * @param {About} about
 */
function pipeline({ passes }) {
  /** @param {boolean} late */
  const names = (late) => passes.filter((pass) => pass.late === late).map((pass) => pass.name);
  return ["input", ...names(false), "cranelift", ...names(true)];
}

/**
 * The stage that the place names, or else that of the first pass that changed the function.
 * @param {Subject} subject
 * @param {Place} place
 */
export function stageAt({ stages }, place) {
  const named = stages.find((stage) => stage.name === place.stage);
  return named ?? stages.find((stage) => stage.previous && stage.name !== "cranelift") ?? stages[0];
}

/**
 * The line of stage `to` that stands where a line of stage `from` does.
 * @param {Stage[]} stages
 * @param {Stage} from
 * @param {Stage} to
 * @param {number} line Its position among the lines of `from`.
 */
export function followLine(stages, from, to, line) {
  const [start, end] = [stages.indexOf(from), stages.indexOf(to)];
  const [steps, lacked, lost] = start < end
    ? [stages.slice(start + 1, end + 1), "added", "removed"]
    : [stages.slice(end + 1, start + 1).reverse(), "removed", "added"];
  return steps.reduce((position, { merged }) => {
    const own = merged.filter(({ change }) => change !== lacked)[position];
    return merged.slice(0, merged.indexOf(own)).filter(({ change }) => change !== lost).length;
  }, line);
}

/**
 * @param {Subject} subject
 * @param {Place} place
 * @param {(stage: Stage) => Place} carry What the view keeps when it goes to another stage.
 */
export function stageBar(subject, place, carry) {
  const { about, func, stages } = subject;
  const current = stages.indexOf(stageAt(subject, place));
  const chips = stages.map(({ name, added, removed }, index) => {
    const target = { f: idOf(func), view: place.view, stage: name, block: place.block };
    const link = {
      class: "stage",
      href: linkTo(target),
      title: name === "cranelift" ? "Cranelift's own optimizer" : about.passes.find((p) => p.name === name)?.summary,
      "aria-current": index === current && "true",
      "data-key": (index === current - 1 && "[") || (index === current + 1 && "]"),
    };
    const changes = [html("ins", {}, `+${added}`), html("del", {}, `−${removed}`)];
    const chip = html("a", link, name, index > 0 && changes);
    chip.addEventListener("click", () => (chip.href = linkTo({ ...target, ...carry(stages[index]) })));
    return chip;
  });
  const idle = Object.entries({ unchanged: "changed nothing", skipped: "past the bisection limit" }).map(([outcome, fate]) => {
    const passes = func.steps.filter((step) => step.outcome === outcome).map((step) => step.pass);
    const who = passes.length === 1 ? passes[0] : `${passes.length} passes`;
    return passes.length > 0 && html("span", { class: "faint", title: passes.join(", ") }, `${who} ${fate}`);
  });
  const isUnknown = place.stage !== undefined && !stages.some(({ name }) => name === place.stage);
  const unknown = isUnknown && notice(`This function has no stage “${place.stage}”, so this is ${stages[current].name}.`);
  return [html("nav", { class: "stages", "aria-label": "Stages" }, chips, idle), unknown];
}

/**
 * What is told of a block beside its name.
 * @param {Stage} stage
 * @param {string} name
 */
export function blockTags(stage, name) {
  const loop = stage.flow.blocks.get(name)?.loop;
  const role = loop?.header.name === name ? "loop header" : "in a loop";
  return [
    loop && html("span", { class: "tag loop" }, `${role}, depth ${loop.depth}`),
    stage.fast.has(name) && html("span", { class: "tag fast" }, "fast copy"),
  ];
}
