// What the page shows is in the URL's fragment, so every view has a link and Back works.

/**
 * @typedef {object} Place
 * @property {string} [f] The function, as `MODULE.INDEX`. The overview has none.
 * @property {string} [view]
 * @property {string} [stage]
 * @property {string} [block]
 * @property {string} [remark] Its number among the function's.
 * @property {string} [find] What is highlighted in the code.
 * @property {string} [removed] `no` if the IR hides the removed lines.
 * @property {string} [top] How far the view is scrolled, in pixels.
 * @property {string} [left]
 * @property {string} [zoom]
 * @property {string} [q] The list's search. A link that lacks it, `show` or `sort` keeps the list's own, the first time.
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
  history.replaceState({ isAmended: true }, "", linkTo({ ...here(), ...changes }));
}

/** Whether the fragment says all, as it does for a place that has been shown before. */
export function isComplete() {
  return history.state?.isAmended === true;
}

/** @type {Place | undefined} */
let pending;
let timer = 0;

/**
 * As `amend`, for what changes many times a second, since browsers limit that.
 * @param {Place} changes
 */
export function amendSoon(changes) {
  pending = { ...pending, ...changes };
  clearTimeout(timer);
  timer = setTimeout(flush, 150);
}

function flush() {
  if (pending) amend(pending);
  pending = undefined;
}

// What waits belongs to the place that is about to be left.
for (const event of ["pointerdown", "keydown"]) addEventListener(event, flush, { capture: true });
addEventListener("hashchange", () => (pending = undefined));
