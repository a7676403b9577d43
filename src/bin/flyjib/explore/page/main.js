// Shows the view that the URL's fragment names, and handles the keys.

import { assemblyView } from "./assembly.js";
import { idOf, loadCode, loadIndex, loadSource } from "./data.js";
import { byId, figure, html, notice } from "./dom.js";
import { graphView } from "./graph.js";
import { irView } from "./ir.js";
import { MEASURES, describeChange, overview } from "./overview.js";
import { amendSoon, here, linkTo } from "./place.js";
import { remarksView } from "./remarks.js";
import { Sidebar } from "./sidebar.js";
import { sourcePanel } from "./source.js";
import { openFunction } from "./stages.js";

/** @import { Func, Index } from "./data.js" */
/** @import { Place } from "./place.js" */
/** @import { Subject, View } from "./stages.js" */

const VIEWS = [
  { name: "remarks", label: "Remarks", make: remarksView },
  { name: "ir", label: "IR", make: irView },
  { name: "assembly", label: "Assembly", make: assemblyView },
  { name: "graph", label: "Graph", make: graphView },
];
/** So many callers or callees are named before the rest are folded away. */
const FIRST_RELATIVES = 8;
const THEME = "flyjib-theme";

/**
 * @param {Subject} subject
 * @param {Place} place
 * @param {Func[]} functions
 * @returns {View}
 */
function functionView(subject, place, functions) {
  const { func, code, source } = subject;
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
  const panel = source && view && current.name !== "graph" ? sourcePanel(source, view.element) : undefined;
  const element = html(
    "div",
    { class: "view" },
    functionHeading(subject),
    relatives(func, functions),
    html("nav", { class: "tabs", "aria-label": "Views" }, tabs),
    place.view !== undefined && place.view !== current.name && notice(`There is no view “${place.view}”.`),
    func.reason && notice(func.status === "failed" ? "Flyjib failed on it: " : "Not optimized: ", func.reason, "."),
    !code && notice(lack),
    html("div", { class: "beside" }, view?.element, panel?.element),
  );
  return { element, settle: () => [view, panel].forEach((part) => part?.settle?.()) };
}

/**
 * Links to the functions that call this one directly, and to those that it calls.
 * @param {Func} func
 * @param {Func[]} functions
 */
function relatives(func, functions) {
  const callees = new Set(func.callees);
  const fellows = functions.filter((other) => other.module === func.module);
  const groups = Object.entries({
    "Called by": fellows.filter((other) => other.callees.includes(func.index)),
    Calls: fellows.filter((other) => callees.has(other.index)),
  });
  return groups.map(([label, group]) => {
    const links = group.map((other) => html("a", { href: linkTo({ f: idOf(other) }) }, other.name));
    const rest = links.splice(FIRST_RELATIVES);
    const more = rest.length > 0 && html("details", {}, html("summary", {}, `${figure(rest.length)} more`), rest);
    return links.length > 0 && html("nav", { class: "relatives", "aria-label": label }, html("span", { class: "faint" }, label), links, more);
  });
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
  withStorage((storage) => storage.setItem(THEME, style.colorScheme));
}

/**
 * A browser may deny a page its storage. The theme then lasts as long as the page.
 * @param {(storage: Storage) => void} use
 */
function withStorage(use) {
  try {
    use(localStorage);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

/**
 * Scrolls a view to where the place says, and has the place follow it from then on.
 * @param {HTMLElement} scroller
 * @param {Place} place
 */
function keepPosition(scroller, { top, left }) {
  if (top !== undefined || left !== undefined) scroller.scrollTo(Number(left ?? 0), Number(top ?? 0));
  scroller.addEventListener("scroll", () => {
    amendSoon({ top: `${Math.round(scroller.scrollTop)}`, left: scroller.scrollLeft ? `${Math.round(scroller.scrollLeft)}` : undefined });
  });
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
  if (key === "/") sidebar.setOpen(true);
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
      const [code, source] = await Promise.all([loadCode(func), loadSource(func)]);
      if (turn !== turns) return;
      subject = openFunction(index.about, func, code, source);
    }
    const view = func && subject ? functionView(subject, place, index.functions) : overview(index);
    if (place.f && !func) view.element.prepend(notice(`This page has no function ${place.f}.`));
    document.title = [func?.name, index.about.file, "Flyjib"].filter(Boolean).join(" · ");
    main.replaceChildren(view.element);
    view.settle?.();
    const scroller = main.querySelector("[tabindex='0']");
    if (!(scroller instanceof HTMLElement)) return;
    keepPosition(scroller, place);
    // The arrow keys then scroll the view, unless they are walking the list.
    if (!document.activeElement?.matches("#controls *, #functions .rows")) scroller.focus({ preventScroll: true });
  };

  withStorage((storage) => (document.documentElement.style.colorScheme = storage.getItem(THEME) ?? ""));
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
