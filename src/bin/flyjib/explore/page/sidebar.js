// The list of functions, with its search, filter and order.

import { byId, counted, figure, html, percent } from "./dom.js";
import { countNotes, gist, idOf, shareOf } from "./data.js";
import { STATUSES } from "./overview.js";
import { amend, here, isComplete, linkTo } from "./place.js";
import { Rows } from "./rows.js";

/** @import { Func, Index, Size } from "./data.js" */
/** @import { Place } from "./place.js" */

/** @typedef {[label: string, test: (func: Func) => boolean]} Filter */

const ITEM_HEIGHT = 26;

/** Whether the list lies above the view and not beside it, as in `page.css`. */
function isNarrow() {
  return matchMedia("(max-width: 800px)").matches;
}

/** @param {Size | null} size */
function spillsIn(size) {
  return size ? size.spills + size.reloads : 0;
}

/**
 * An order with a figure puts the highest first, and shows it.
 * @type {[name: string, [label: string, figure?: (func: Func) => number]][]}
 */
const ORDERS = [
  ["time", ["Hottest loops", shareOf]],
  ["index", ["In file order"]],
  ["name", ["By name"]],
  ["applied", ["Most done", (func) => countNotes(func.steps, true)]],
  ["missed", ["Most missed", (func) => countNotes(func.steps, false)]],
  ["saved", ["Spills saved", (func) => spillsIn(func.stock) - spillsIn(func.flyjib)]],
  ["added", ["Spills added", (func) => spillsIn(func.flyjib) - spillsIn(func.stock)]],
  ["size", ["Bytes of code", (func) => func.flyjib?.bytes ?? 0]],
  ["growth", ["Bytes added", (func) => (func.flyjib?.bytes ?? 0) - (func.stock?.bytes ?? 0)]],
];

/** @param {Index} index */
function filtersFor({ about }) {
  /** @type {Map<string, Filter>} */
  const filters = new Map([["all", ["All", () => true]]]);
  for (const status of Object.keys(STATUSES)) {
    filters.set(status, [status[0].toUpperCase() + status.slice(1), (func) => func.status === status]);
  }
  filters.set("missed", ["With a miss", (func) => countNotes(func.steps, false) > 0]);
  for (const { name } of about.passes) {
    filters.set(`by:${name}`, [`By ${name}`, (func) => func.steps.some((s) => s.pass === name && s.outcome === "changed")]);
  }
  return filters;
}

/**
 * Each word must be in the name, or be the index. After `why:`, the text is sought in the remarks.
 * @param {string} query
 * @returns {(func: Func) => boolean}
 */
function searchFor(query) {
  const text = query.trim().toLowerCase();
  if (text.startsWith("why:")) {
    const sought = gist(text.slice("why:".length).trim());
    /** @param {string | null} message */
    const tells = (message) => message !== null && gist(message).toLowerCase().includes(sought);
    return (func) => tells(func.reason) || func.steps.some((step) => step.notes.some((note) => tells(note.message)));
  }
  const words = text.split(/\s+/);
  return (func) => words.every((word) => func.name.toLowerCase().includes(word) || word === `${func.index}`);
}

export class Sidebar {
  #search = byId("search", HTMLInputElement);
  #show = byId("show", HTMLSelectElement);
  #sort = byId("sort", HTMLSelectElement);
  #fold = byId("fold", HTMLButtonElement);
  #orders = new Map(ORDERS);
  /** Whether the list has changed since a function was opened from it. */
  #isNew = false;
  /** @type {Func[]} */
  #listed = [];
  /** @type {Rows | undefined} */
  #rows;
  /** @type {Func | undefined} */
  #current;

  /** @param {Index} index */
  constructor(index) {
    this.functions = index.functions;
    this.filters = filtersFor(index);
    for (const [value, [label, test]] of this.filters) {
      this.#show.append(html("option", { value }, `${label} (${figure(this.functions.filter(test).length)})`));
    }
    if (!this.functions.some(shareOf)) this.#orders.delete("time");
    for (const [value, [label]] of this.#orders) this.#sort.append(html("option", { value }, label));

    byId("controls", HTMLElement).addEventListener("input", () => {
      this.#isNew = true;
      this.#list();
      this.#record();
    });
    for (const control of [this.#search, byId("functions", HTMLElement)]) {
      control.addEventListener("keydown", (event) => this.#onKey(event));
    }
    this.#fold.addEventListener("click", () => this.setOpen(this.#fold.ariaExpanded !== "true"));
    this.setOpen(!isNarrow());
    this.#list();
  }

  /**
   * @param {Place} place
   * @param {Func | undefined} current
   */
  follow({ q, show, sort }, current) {
    const state = () => [this.#search.value, this.#show.value, this.#sort.value].join("\n");
    const before = state();
    if (current !== this.#current && isNarrow()) this.setOpen(false);
    this.#current = current;
    if (isComplete()) [this.#search.value, this.#show.selectedIndex, this.#sort.selectedIndex] = ["", 0, 0];
    if (q !== undefined) this.#search.value = q;
    if (show && this.filters.has(show)) this.#show.value = show;
    if (sort && this.#orders.has(sort)) this.#sort.value = sort;
    if (state() === before) this.#rows?.redraw();
    else this.#list();
    this.#record();
    if (current && this.#listed.includes(current)) this.#rows?.reveal(this.#listed.indexOf(current));
  }

  /**
   * Opens the function this far from the open one, or the first if that is not listed or the list is new.
   * @param {number} distance
   */
  step(distance) {
    const position = this.#current && !this.#isNew ? this.#listed.indexOf(this.#current) : -1;
    const next = this.#listed[position < 0 ? 0 : position + distance];
    if (next) location.hash = linkTo({ f: idOf(next), view: here().view });
    this.#isNew = false;
  }

  /** @param {boolean} isOpen */
  setOpen(isOpen) {
    this.#fold.ariaExpanded = `${isOpen}`;
    byId("sidebar", HTMLElement).classList.toggle("folded", !isOpen);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const distance = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (distance === undefined) return;
    event.preventDefault();
    if (distance === 0 && event.target instanceof HTMLElement) event.target.blur();
    this.step(distance);
  }

  #record() {
    /** @param {HTMLSelectElement} select */
    const chosen = (select) => (select.selectedIndex > 0 ? select.value : undefined);
    amend({ q: this.#search.value || undefined, show: chosen(this.#show), sort: chosen(this.#sort) });
  }

  #list() {
    const admits = this.filters.get(this.#show.value)?.[1] ?? (() => true);
    const measure = this.#orders.get(this.#sort.value)?.[1];
    const listed = this.functions.filter(admits).filter(searchFor(this.#search.value));
    if (measure) {
      const figures = new Map(listed.map((func) => [func, measure(func)]));
      listed.sort((a, b) => (figures.get(b) ?? 0) - (figures.get(a) ?? 0));
    } else if (this.#sort.value === "name") {
      const { compare } = new Intl.Collator("en", { numeric: true });
      listed.sort((a, b) => compare(a.name, b.name));
    }
    this.#listed = listed;
    this.#rows = new Rows(ITEM_HEIGHT, listed.length, (index) => this.#item(listed[index], measure));
    byId("functions", HTMLElement).replaceChildren(this.#rows.element);
    this.#rows.update();
    const all = counted(this.functions.length, "function");
    byId("tally", HTMLElement).textContent = listed.length < this.functions.length ? `${figure(listed.length)} of ${all}` : all;
  }

  /**
   * @param {Func} func
   * @param {((func: Func) => number) | undefined} measure
   */
  #item(func, measure) {
    const [applied, missed] = [countNotes(func.steps, true), countNotes(func.steps, false)];
    const marks = [
      applied > 0 && html("small", { class: "applied" }, `✓${applied}`),
      missed > 0 && html("small", { class: "missed" }, `✗${missed}`),
    ];
    const link = {
      class: `item ${func.status}`,
      href: linkTo({ f: idOf(func), view: here().view }),
      title: `${func.name}\n${func.status}`,
      tabindex: -1,
      "aria-current": func === this.#current && "true",
    };
    return html("a", link, html("span", { class: "name" }, func.name), measure ? html("small", {}, (measure === shareOf ? percent : figure)(measure(func))) : marks);
  }
}
