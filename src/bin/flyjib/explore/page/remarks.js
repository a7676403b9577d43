// The view of what was done to each loop, slot and copy of a function, or why not.

import { classes, counted, figure, html, notice, percent } from "./dom.js";
import { idOf } from "./data.js";
import { linkTo } from "./place.js";
import { atLine } from "./source.js";

/** @import { PassRecord } from "./data.js" */
/** @import { Place } from "./place.js" */
/** @import { Loop } from "./flow.js" */
/** @import { Remark, Subject, View } from "./stages.js" */

/**
 * @param {Subject} subject
 * @param {Place} place
 * @returns {View}
 */
export function remarksView(subject, place) {
  const { about, func, stages, remarks } = subject;
  const loops = stages.at(0)?.flow.loops ?? [];
  /** @type {Map<string, Remark[]>} */
  const onLoops = new Map(loops.map((loop) => [loop.header.name, []]));
  for (const remark of remarks) onLoops.get(remark.origin)?.push(remark);

  /** @param {Loop} loop */
  const share = (loop) => onLoops.get(loop.header.name)?.find((remark) => remark.share !== null)?.share ?? -1;
  const items = loops.toSorted((a, b) => share(b) - share(a)).map((loop) => loopItem(subject, loop, onLoops));
  const others = remarks.filter((remark) => !onLoops.has(remark.origin));
  const sections = [
    items.length > 0 && html("section", { id: "loops" }, html("h2", {}, "Loops"), items),
    ...func.steps.map((step) => passSection(subject, step, others.filter((remark) => remark.pass === step.pass))),
  ].filter(Boolean);
  const nothing = sections.length === 0 && !func.reason && notice("No pass has anything to say of this function.");
  const absent = about.passes.map(({ name }) => name).filter((name) => !func.steps.some((step) => step.pass === name));
  const spared = absent.length > 0 && !func.reason &&
    notice(`A first look at its opcodes found no loop that a pass could use, so these did not run: ${absent.join(", ")}.`);
  const element = html("div", { class: "prose", tabindex: 0 }, spared || nothing, sections);
  const target = element.querySelector(`[data-remark="${Number(place.remark)}"]`);
  target?.classList.add("target");
  if (place.remark !== undefined && !target) element.prepend(notice(`This function has no remark ${place.remark}.`));
  return { element, settle: () => target?.scrollIntoView({ block: "center" }) };
}

/**
 * What there is to say of a loop that has no remark.
 * @param {Loop} loop
 * @param {Map<string, Remark[]>} onLoops
 */
function explainSilence(loop, onLoops) {
  for (let outer = loop.parent; outer; outer = outer.parent) {
    const isNest = onLoops.get(outer.header.name)?.some(({ pass, applied }) => pass === "loop-nest" && applied);
    if (isNest) return `It is part of the nest at ${outer.header.name}.`;
  }
  return `No pass made a remark on it.${loop.children.length > 0 ? " The vectorizer takes only innermost loops." : ""}`;
}

/**
 * @param {Subject} subject
 * @param {Loop} loop
 * @param {Map<string, Remark[]>} onLoops
 */
function loopItem(subject, loop, onLoops) {
  const { header, depth, size, children } = loop;
  const remarks = onLoops.get(header.name) ?? [];
  const place = { f: idOf(subject.func), stage: "input", block: header.name };
  const inner = children.length > 0 && `holds ${counted(children.length, "loop")}`;
  const facts = [remarks.at(0)?.source?.join(":") ?? whereIs(subject, header.offset, null), counted(size, "block"), inner];
  const heading = html(
    "h3",
    {},
    html("a", { href: linkTo({ ...place, view: "ir" }) }, header.name),
    html("small", {}, facts.filter(Boolean).join(" · ")),
    html("a", { class: "aside", href: linkTo({ ...place, view: "graph" }) }, "graph"),
  );
  const silence = remarks.length === 0 && html("p", { class: "faint" }, explainSilence(loop, onLoops));
  /** @type {(outer: Loop) => boolean} */
  const gainsWithin = (outer) => outer.children.some((child) => onLoops.get(child.header.name)?.some((r) => r.copy) || gainsWithin(child));
  const verdicts = remarks.map((remark) => remarkItem(subject, remark, !remark.applied && gainsWithin(loop)));
  const item = html("div", { class: "loop-item" }, heading, silence, verdicts);
  item.style.marginLeft = `${Math.min(depth - 1, 12) * 20}px`;
  return item;
}

/**
 * @param {Subject} subject
 * @param {PassRecord} step
 * @param {Remark[]} remarks
 */
function passSection(subject, { pass, counters }, remarks) {
  const tally = describeCounters(counters);
  if (remarks.length === 0 && !tally) return null;
  const summary = subject.about.passes.find(({ name }) => name === pass)?.summary;
  return html(
    "section",
    {},
    html("h2", {}, pass, html("small", {}, summary)),
    tally && html("p", { class: "faint" }, tally),
    remarks.map((remark) => remarkItem(subject, remark)),
  );
}

/** @param {Record<string, number>} counters */
export function describeCounters(counters) {
  const entries = Object.entries(counters);
  return entries.map(([name, count]) => `${name}: ${figure(count)}`).join(" · ");
}

/**
 * @param {Subject} subject
 * @param {Remark} remark
 * @param {boolean} isAside Whether it refuses a nest whose inner loop has a fast copy, and so is no bad news.
 */
function remarkItem(subject, remark, isAside = false) {
  const { applied, block, copy, given, left, source, share, inlined, advice } = remark;
  const [f, number] = [idOf(subject.func), `${subject.remarks.indexOf(remark)}`];
  // A change is best seen where it is made. What a refusal names is in what the pass was given.
  const place = { f, view: "ir", stage: (applied ? left : given)?.name, block: copy ?? block ?? undefined };
  const parts = remark.message.split(/\b((?:v|block|ss|dss|fn)\d+)\b/).map((part, index) => {
    if (index % 2 === 0 || !given) return part;
    return html("a", { href: linkTo({ ...place, ...(part.startsWith("block") ? { block: part } : { find: part }) }) }, part);
  });
  const where = [place.block, source ? `line ${source[1]}` : whereIs(subject, remark.offset, remark.line)].filter(Boolean).join(", ") || "function";
  const details = [inlined && html("small", {}, ` In ${inlined}, which was inlined.`), advice && !isAside && html("div", { class: "advice" }, `Try: ${advice}.`)];
  return html(
    "div",
    { class: classes("remark", isAside ? "declined" : applied ? "applied" : "missed"), "data-remark": number, ...atLine(source) },
    html("a", { class: "verdict", href: linkTo({ f, remark: number }), title: "A link to this remark" }, isAside ? `– ${remark.pass}` : verdictOf(remark)),
    html("span", { class: "message" }, share !== null && html("b", {}, `${percent(share)} `), parts, details),
    html("a", { class: "where", href: given && linkTo({ ...place, find: /^d?ss\d+$/.exec(remark.origin)?.[0] }) }, where),
  );
}

/** @param {Remark} remark */
export function verdictOf({ applied, pass }) {
  return `${applied ? "✓" : "✗"} ${pass}`;
}

/**
 * @param {Subject} subject
 * @param {number | null} offset
 * @param {number | null} line
 */
function whereIs({ about }, offset, line) {
  if (line !== null) return `line ${line}`;
  if (offset === null) return null;
  return about.kind === "clif" ? `@${offset.toString(16).padStart(4, "0")}` : `offset 0x${offset.toString(16)}`;
}
