// Shows the view that the URL's fragment names, and handles the keys.

import { assemblyView } from "./assembly.js";
import { idOf, loadCode, loadIndex } from "./data.js";
import { byId, figure, html, notice } from "./dom.js";
import { graphView } from "./graph.js";
import { irView } from "./ir.js";
import { MEASURES, describeChange, overview } from "./overview.js";
import { here, linkTo } from "./place.js";
import { remarksView } from "./remarks.js";
import { Sidebar } from "./sidebar.js";
import { openFunction } from "./stages.js";

/** @import { Index } from "./data.js" */
/** @import { Place } from "./place.js" */
/** @import { Subject, View } from "./stages.js" */

const VIEWS = [
  { name: "remarks", label: "Remarks", make: remarksView },
  { name: "ir", label: "IR", make: irView },
  { name: "assembly", label: "Assembly", make: assemblyView },
  { name: "graph", label: "Graph", make: graphView },
];

/**
 * @param {Subject} subject
 * @param {Place} place
 * @returns {View}
 */
function functionView(subject, place) {
  const { func, code } = subject;
  const current = VIEWS.find(({ name }) => name === place.view) ?? VIEWS[0];
  const tabs = VIEWS.map(({ name, label }, index) => {
    const href = linkTo({ f: place.f, view: name, stage: place.stage, block: place.block });
    const key = `${index + 1}`;
    return html("a", { href, "data-key": key, "aria-current": name === current.name && "true" }, label, " ", html("kbd", {}, key));
  });
  const lack = func.stock
    ? `Its code was left out to keep the page small. Get it with --function ${func.index}.`
    : "The page has no code of this function.";
  const view = code || current === VIEWS[0] ? current.make(subject, { ...place, view: current.name }) : undefined;
  const element = html(
    "div",
    { class: "view" },
    functionHeading(subject),
    html("nav", { class: "tabs", "aria-label": "Views" }, tabs),
    func.reason && notice(func.status === "failed" ? "Flyjib failed on it: " : "Not optimized: ", func.reason, "."),
    !code && notice(lack),
    view?.element,
  );
  return { element, settle: view?.settle };
}

/** @param {Subject} subject */
function functionHeading({ about, func }) {
  const { stock, flyjib } = func;
  const module = about.kind === "component" ? `module ${func.module}, ` : "";
  const where = func.line === null ? `${module}function ${func.index}` : `line ${func.line}`;
  const sizes = stock && flyjib && MEASURES.map(([measure, name]) => {
    const [before, after] = [stock[measure], flyjib[measure]];
    const change = before !== after && [` → ${figure(after)} `, describeChange(before, after)];
    return html("span", {}, html("span", { class: "faint" }, `${name} `), figure(before), change);
  });
  const status = html("span", { class: `status ${func.status}` }, func.status);
  const facts = html("p", {}, status, html("span", { class: "faint" }, where), sizes);
  return html("header", {}, html("h1", { title: func.name }, func.name), facts);
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

/**
 * Most keys work the element that has them as its `data-key`.
 * @param {KeyboardEvent} event
 * @param {Sidebar} sidebar
 */
function onKey(event, sidebar) {
  const { key, target } = event;
  if (event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"))) return;
  if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) {
    if (key === "Escape") target.blur();
    return;
  }
  const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (key === "j" || key === "k") sidebar.step(key === "j" ? 1 : -1);
  else if (control instanceof HTMLInputElement) control.select();
  else if (control instanceof HTMLElement) control.click();
  else return;
  event.preventDefault();
}

/** @param {Index} index */
function start(index) {
  const main = byId("main", HTMLElement);
  const sidebar = new Sidebar(index);
  const functions = new Map(index.functions.map((func) => [idOf(func), func]));
  /** @type {Subject | undefined} */
  let subject;
  let turns = 0;

  const show = async () => {
    const [place, turn] = [here(), ++turns];
    const func = functions.get(place.f ?? "");
    sidebar.follow(place, func);
    if (func && func !== subject?.func) {
      const code = await loadCode(func);
      if (turn !== turns) return;
      subject = openFunction(index.about, func, code);
    }
    const view = func && subject ? functionView(subject, place) : overview(index);
    if (place.f && !func) view.element.prepend(notice(`This page has no function ${place.f}.`));
    document.title = [func?.name, index.about.file, "Flyjib"].filter(Boolean).join(" · ");
    main.replaceChildren(view.element);
    view.settle?.();
    // The arrow keys then scroll the view.
    const scroller = main.querySelector("[tabindex='0']");
    const isTyping = document.activeElement?.matches("#controls *");
    if (scroller instanceof HTMLElement && !isTyping) scroller.focus({ preventScroll: true });
  };

  byId("file", HTMLElement).textContent = index.about.file;
  byId("theme", HTMLElement).addEventListener("click", switchTheme);
  addEventListener("keydown", (event) => onKey(event, sidebar));
  addEventListener("hashchange", () => show().catch(giveUp));
  return show();
}

/** @param {unknown} error */
function giveUp(error) {
  console.error(error);
  byId("main", HTMLElement).replaceChildren(notice(`This cannot be shown: ${error}`));
}

loadIndex().then(start).catch(giveUp);
