// The marked row of a listing, and the field that moves it from one match to the next.

import { counted, figure, html } from "./dom.js";
import { amend } from "./place.js";

/** @import { Rows } from "./rows.js" */

export const ENTITY = /^(?:v|ss|dss|fn|gv|sig|const|region|block)\d+$/;

/**
 * Whether a text holds what is sought. `v1` is not found in `v12`.
 * @param {string} text
 * @param {string} sought
 */
export function holds(text, sought) {
  return ENTITY.test(sought) ? text.split(/\W+/).includes(sought) : sought !== "" && text.includes(sought);
}

export class Cursor {
  field = html("input", { type: "search", placeholder: "Find  ( f )", "aria-label": "Find", "data-key": "f" });
  tally = html("span", { class: "matches faint", role: "status" });
  /** @type {number[]} */
  #matches = [];

  /**
   * @param {Rows} rows They ask for `index` and `sought` as they are drawn.
   * @param {string[]} texts Those of the rows.
   * @param {number} index The marked row, or -1.
   * @param {string | undefined} sought
   */
  constructor(rows, texts, index, sought) {
    this.rows = rows;
    this.texts = texts;
    this.index = index;
    this.field.value = sought ?? "";
    this.field.addEventListener("input", () => this.find(this.field.value));
    this.field.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1, this.#matches);
    });
    this.#match();
  }

  get sought() {
    return this.field.value;
  }

  /** Shows the marked row, or the first match after it. */
  settle() {
    this.rows.jumpTo(Math.max(this.index, 0));
    this.step(1, this.#matches);
  }

  /** @param {string} sought */
  find(sought) {
    this.field.value = sought;
    amend({ find: sought || undefined });
    this.#match();
    this.rows.redraw();
  }

  /**
   * Goes to the nearest of some rows, round the end if need be.
   * @param {1 | -1} direction
   * @param {number[]} stops In rising order.
   */
  step(direction, stops) {
    const next = direction > 0 ? (stops.find((row) => row > this.index) ?? stops.at(0)) : (stops.findLast((row) => row < this.index) ?? stops.at(-1));
    if (next === undefined) return;
    this.rows.drawn.get(this.index)?.classList.remove("target");
    this.rows.jumpTo((this.index = next));
    this.rows.drawn.get(next)?.classList.add("target");
    this.rows.drawn.get(next)?.dispatchEvent(new Event("marked", { bubbles: true }));
    this.#count();
  }

  #match() {
    this.#matches = this.texts.flatMap((text, row) => (holds(text, this.sought) ? row : []));
    this.#count();
  }

  #count() {
    const position = this.#matches.indexOf(this.index);
    this.tally.textContent = this.sought && `${position < 0 ? "" : `${figure(position + 1)} of `}${counted(this.#matches.length, "matching line")}`;
  }
}
