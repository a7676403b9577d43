// The program's source beside a view. It marks the line of whatever is pointed at, focused or marked there.

import { html, notice } from "./dom.js";

/** @import { Excerpt, SourceLine } from "./data.js" */

/**
 * The attribute by which an element names its line.
 * @param {SourceLine | null | undefined} line
 */
export function atLine(line) {
  return { "data-source": line && line.join(":") };
}

/**
 * @param {Excerpt} excerpt
 * @param {HTMLElement} view
 */
export function sourcePanel({ files }, view) {
  /** @type {Map<string | null | undefined, HTMLElement>} */
  const drawn = new Map();
  const sections = Object.entries(files).map(([file, lines]) => {
    const rows = Object.entries(lines).map(([number, text], index) => {
      const follows = index === 0 || Number(number) - 1 in lines;
      const row = html("div", { class: follows ? "row" : "row apart" }, html("span", { class: "gutter" }, number), text);
      drawn.set(`${file}:${number}`, row);
      return row;
    });
    const lack = rows.length === 0 && notice("Not shown. If this file exists, name its folder with --source-dir.");
    return html("section", {}, html("h2", {}, file), lack, rows);
  });
  const element = html("div", { class: "source", role: "region", "aria-label": "Source", tabindex: 0 }, sections);

  /** @param {EventTarget | null} target */
  const mark = (target) => {
    const holder = target instanceof Element ? (target.closest("[data-source]") ?? target.querySelector(":scope > [data-source]")) : null;
    const row = drawn.get(holder?.getAttribute("data-source"));
    if (!row) return;
    element.querySelector(".current")?.classList.remove("current");
    row.classList.add("current");
    row.scrollIntoView({ block: "nearest" });
  };
  for (const event of ["pointerover", "focusin", "marked"]) view.addEventListener(event, ({ target }) => mark(target));
  return { element, settle: () => mark(view.querySelector(".target") ?? view.querySelector("[data-source]")) };
}
