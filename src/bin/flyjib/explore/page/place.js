// What the page shows is in the URL's fragment, so every view has a link and Back works.

/**
 * @typedef {object} Place
 * @property {string} [f] The function, as `MODULE.INDEX`. The overview has none.
 * @property {string} [view]
 * @property {string} [stage]
 * @property {string} [block]
 * @property {string} [find] What is highlighted in the IR.
 * @property {string} [q] The list's search. A link that lacks it, `show` or `sort` keeps the list's own.
 * @property {string} [show]
 * @property {string} [sort]
 */

/** @returns {Place} */
export function here() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** @param {Place} place */
export function linkTo(place) {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value !== undefined))}`;
}

/**
 * Notes in the fragment what the page already shows.
 * @param {Place} changes
 */
export function amend(changes) {
  history.replaceState(null, "", linkTo({ ...here(), ...changes }));
}
