// A scrolling list of rows of one height. Of a long list, only what is in sight is in the document.

import { html } from "./dom.js";

/** Shorter lists are whole, so that the browser can search and copy them. */
const MOST_WHOLE_ROWS = 1500;
const SPARE_ROWS = 30;

export class Rows {
  /**
   * @param {number} height That of a row, in pixels.
   * @param {number} count
   * @param {(index: number) => HTMLElement} draw
   */
  constructor(height, count, draw) {
    this.height = height;
    this.count = count;
    this.draw = draw;
    /** @type {Map<number, HTMLElement>} */
    this.drawn = new Map();
    this.sheet = html("div", { class: "sheet" });
    this.sheet.style.setProperty("--row", `${height}px`);
    this.sheet.style.height = `${height * count}px`;
    this.element = html("div", { class: "rows", tabindex: 0 }, this.sheet);
    this.element.addEventListener("scroll", () => this.update());
    new ResizeObserver(() => this.update()).observe(this.element);
  }

  /** Rows that stay in sight are left alone, so they keep the focus and the selection. */
  update() {
    let [start, end] = [0, this.count];
    if (this.count > MOST_WHOLE_ROWS) {
      start = Math.max(0, this.top() - SPARE_ROWS);
      end = Math.min(end, this.top() + Math.ceil(this.element.clientHeight / this.height) + SPARE_ROWS);
    }
    for (const [index, row] of this.drawn) {
      if (index < start || index >= end) {
        row.remove();
        this.drawn.delete(index);
      }
    }
    for (let index = end - 1; index >= start; index--) {
      if (this.drawn.has(index)) continue;
      const row = this.draw(index);
      this.sheet.insertBefore(row, this.drawn.get(index + 1) ?? null);
      this.drawn.set(index, row);
    }
    this.sheet.style.paddingTop = `${start * this.height}px`;
  }

  redraw() {
    this.drawn.clear();
    this.sheet.replaceChildren();
    this.update();
  }

  /** The first row in sight. */
  top() {
    return Math.floor(this.element.scrollTop / this.height);
  }

  /**
   * Puts a row near the top.
   * @param {number} index
   */
  jumpTo(index) {
    this.element.scrollTop = Math.max(0, index - 3) * this.height;
    this.update();
  }

  /**
   * Scrolls no further than it takes to see a row.
   * @param {number} index
   */
  reveal(index) {
    const { scrollTop, clientHeight } = this.element;
    const least = (index + 1) * this.height - clientHeight;
    this.element.scrollTop = Math.min(Math.max(scrollTop, least), index * this.height);
    this.update();
  }
}
