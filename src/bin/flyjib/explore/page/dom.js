// Builds elements. Strings only ever become text nodes or attribute values, never markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | null | undefined | false>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes Those that are null, undefined or false are left out.
 * @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "string" || typeof value === "number") element.setAttribute(name, `${value}`);
  }
  for (const child of children.flat()) {
    if (child) element.append(child);
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * An element of `page.html`.
 * @template {HTMLElement} E
 * @param {string} id
 * @param {new () => E} type
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no #${id}`);
  return element;
}

/** @param {...(string | false | null | undefined)} names */
export function classes(...names) {
  return names.filter(Boolean).join(" ");
}

/**
 * A button that a key presses too.
 * @param {string} label
 * @param {string} key
 * @param {() => void} action
 */
export function button(label, key, action) {
  const element = html("button", { type: "button", "data-key": key }, label, " ", html("kbd", {}, key));
  element.addEventListener("click", action);
  return element;
}

/**
 * @param {string[]} headings One that starts with `#` heads a column of numbers.
 * @param {(Child | Child[])[][]} rows
 */
export function table(headings, rows) {
  /** @param {number} column */
  const style = (column) => ({ class: headings[column].startsWith("#") && "number" });
  const head = headings.map((text, column) => html("th", style(column), text.replace("#", "")));
  const body = rows.map((row) => html("tr", {}, row.map((cell, column) => html("td", style(column), cell))));
  return html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body));
}

/** @param {...(Child | Child[])} children */
export function notice(...children) {
  return html("p", { class: "notice" }, ...children);
}

/** @param {number} value */
export function figure(value) {
  return value.toLocaleString("en-US");
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} share */
export function percent(share) {
  return `${(100 * share).toFixed(1)}%`;
}
