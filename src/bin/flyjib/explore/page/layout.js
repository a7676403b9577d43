// Lays a graph out in layers, after Sugiyama, Tagawa and Toda: ranks, then an order in each layer,
// then coordinates. An edge that skips layers runs in a lane, which it shares with those that have
// the same target.

export const BOX = { width: 116, height: 38 };
const LAYER_GAP = 36;
const CELL_GAP = 12;
const MARGIN = 24;
/** A back edge meets its boxes this far right of their middle, clear of the forward edges. */
const BACK_PORT = 36;
const ORDERING_SWEEPS = 7;
const PLACING_SWEEPS = 40;
const STRAIGHTENING_SWEEPS = 3;
/** How far a cell may move to get in line with the one above. */
const SNAP = 48;

/**
 * A box, or a lane's way through one layer.
 * @typedef {{rank: number, width: number, x: number, above: Set<Cell>, below: Set<Cell>}} Cell
 *
 * @typedef {object} Layout
 * @property {number} width
 * @property {number} height
 * @property {{x: number, y: number}[]} corners The top left of each node's box.
 * @property {string[]} paths Each edge's SVG path.
 */

/**
 * @param {number} count The nodes are numbered so that only back edges do not go to a higher number.
 * @param {[from: number, to: number][]} edges
 * @returns {Layout}
 */
export function layOut(count, edges) {
  /** @type {Cell[][]} */
  const layers = [];
  /** @type {(rank: number, width: number) => Cell} */
  const addCell = (rank, width) => {
    const cell = { rank, width, x: 0, above: new Set(), below: new Set() };
    (layers[rank] ??= []).push(cell);
    return cell;
  };
  const boxes = rankNodes(count, edges).map((rank) => addCell(rank, BOX.width + 2 * CELL_GAP));

  /** @type {Map<string, Cell>} */
  const lanes = new Map();
  const routes = edges.map(([from, to]) => {
    if (from === to) return [boxes[from]];
    const [top, bottom] = [boxes[Math.min(from, to)], boxes[Math.max(from, to)]];
    const route = [top];
    for (let rank = top.rank + 1; rank < bottom.rank; rank++) {
      // The target is above the layer or below it, so the two directions never share a lane.
      const lane = lanes.get(`${to} ${rank}`) ?? addCell(rank, 0);
      lanes.set(`${to} ${rank}`, lane);
      route.push(lane);
    }
    route.push(bottom);
    for (let i = 1; i < route.length; i++) {
      route[i - 1].below.add(route[i]);
      route[i].above.add(route[i - 1]);
    }
    return route;
  });

  orderLayers(layers);
  placeCells(layers);
  for (let sweep = 0; sweep < STRAIGHTENING_SWEEPS; sweep++) straighten(layers);
  const cells = layers.flat();
  const left = cells.reduce((least, cell) => Math.min(least, cell.x - cell.width / 2), Infinity);
  for (const cell of cells) cell.x = Math.round(cell.x - left + MARGIN);
  return {
    width: cells.reduce((most, cell) => Math.max(most, cell.x + cell.width / 2), 0) + MARGIN,
    height: topOf(layers.length) - LAYER_GAP + MARGIN,
    corners: boxes.map((box) => ({ x: box.x - BOX.width / 2, y: topOf(box.rank) })),
    paths: routes.map((route, index) => pathAlong(route, edges[index][0] > edges[index][1])),
  };
}

/** @param {number} rank */
function topOf(rank) {
  return MARGIN + rank * (BOX.height + LAYER_GAP);
}

/**
 * Each node's longest path from the top, with back edges turned round.
 * @param {number} count
 * @param {[number, number][]} edges
 */
function rankNodes(count, edges) {
  const ranks = Array.from({ length: count }, () => 0);
  const downward = edges.filter(([a, b]) => a !== b).map(([a, b]) => [Math.min(a, b), Math.max(a, b)]);
  for (const [top, bottom] of downward.sort((a, b) => a[0] - b[0])) {
    ranks[bottom] = Math.max(ranks[bottom], ranks[top] + 1);
  }
  return ranks;
}

/**
 * The mean position of some of a cell's neighbours. Lanes pull hardest on each other, to run straight.
 * @param {Cell} cell
 * @param {Iterable<Cell>} neighbours
 */
function pullOn(cell, neighbours) {
  let [sum, weight] = [0, 0];
  for (const other of neighbours) {
    const strength = cell.width + other.width === 0 ? 8 : cell.width && other.width ? 3 : 1;
    sum += strength * other.x;
    weight += strength;
  }
  return weight > 0 ? { x: sum / weight, weight } : { x: cell.x, weight: 0.1 };
}

/**
 * Sorts each layer by where its neighbours are, down and up by turns, to undo crossings.
 * @param {Cell[][]} layers
 */
function orderLayers(layers) {
  for (let sweep = 0; sweep < ORDERING_SWEEPS; sweep++) {
    const isDown = sweep % 2 === 0;
    for (const layer of isDown ? layers : layers.toReversed()) {
      for (const cell of layer) cell.x = pullOn(cell, isDown ? cell.above : cell.below).x;
      layer.sort((a, b) => a.x - b.x).forEach((cell, index) => (cell.x = index - layer.length / 2));
    }
  }
}

/** @param {Cell[][]} layers */
function placeCells(layers) {
  for (const layer of layers) packLayer(layer, (cell) => cell.above);
  for (let sweep = 0; sweep < PLACING_SWEEPS; sweep++) {
    for (const layer of sweep % 2 === 0 ? layers.toReversed() : layers) {
      packLayer(layer, (cell) => [...cell.above, ...cell.below]);
    }
  }
}

/**
 * Puts each cell as near to its neighbours as the order allows. Cells that would overlap move as one.
 * @param {Cell[]} layer
 * @param {(cell: Cell) => Iterable<Cell>} neighbours
 */
function packLayer(layer, neighbours) {
  /** @type {{start: number, shift: number, weight: number}[]} */
  const groups = [];
  let edge = 0;
  const tight = layer.map((cell) => (edge += cell.width + CELL_GAP) - cell.width / 2);
  layer.forEach((cell, start) => {
    const { x, weight } = pullOn(cell, neighbours(cell));
    let group = { start, shift: x - tight[start], weight };
    for (let last = groups.at(-1); last && last.shift > group.shift; last = groups.at(-1)) {
      const both = last.weight + group.weight;
      group = { start: last.start, shift: (last.shift * last.weight + group.shift * group.weight) / both, weight: both };
      groups.pop();
    }
    groups.push(group);
  });
  groups.forEach(({ start, shift }, index) => {
    const end = groups[index + 1]?.start ?? layer.length;
    for (let i = start; i < end; i++) layer[i].x = tight[i] + shift;
  });
}

/**
 * Moves runs of cells that are nearly in line to one x, as far down as there is room.
 * @param {Cell[][]} layers
 */
function straighten(layers) {
  /** @type {Map<Cell, number>} */
  const places = new Map(layers.flatMap((layer) => layer.map((cell, index) => [cell, index])));
  /** @param {Cell} cell */
  const roomOf = (cell) => {
    const [layer, index] = [layers[cell.rank], places.get(cell) ?? 0];
    /** @type {(other: Cell | undefined, side: number) => number} */
    const limit = (other, side) => (other ? other.x - side * (CELL_GAP + (other.width + cell.width) / 2) : side * Infinity);
    return [Math.max(limit(layer[index - 1], -1), cell.x - SNAP), Math.min(limit(layer[index + 1], 1), cell.x + SNAP)];
  };
  const done = new Set();
  for (const first of layers.flat()) {
    const run = [];
    let [least, most] = [-Infinity, Infinity];
    /** @type {(cell: Cell) => boolean} */
    const fits = (cell) => !done.has(cell) && cell.width === first.width && roomOf(cell)[0] <= most && roomOf(cell)[1] >= least;
    for (let cell = [first].find(fits); cell; cell = [...cell.below].find(fits)) {
      [least, most] = [Math.max(least, roomOf(cell)[0]), Math.min(most, roomOf(cell)[1])];
      run.push(cell);
      done.add(cell);
    }
    const mean = run.reduce((sum, cell) => sum + cell.x, 0) / run.length;
    for (const cell of run) cell.x = Math.min(Math.max(mean, least), most);
  }
}

/**
 * @param {Cell[]} route From the top.
 * @param {boolean} isBack
 */
function pathAlong(route, isBack) {
  if (route.length === 1) {
    const [x, y] = [route[0].x + BOX.width / 2, topOf(route[0].rank)];
    return `M${x} ${y + BOX.height - 8}c26 10 26 ${6 - BOX.height} 0 ${16 - BOX.height}`;
  }
  const points = route.flatMap((cell) => {
    const x = cell.x + (isBack && cell.width ? BACK_PORT : 0);
    return [0, BOX.height].map((down) => ({ x, y: topOf(cell.rank) + down }));
  });
  const [first, ...rest] = (isBack ? points.reverse() : points).slice(1, -1);
  // Each curve ends in a straight piece, along which an arrow's head can lie.
  const lead = isBack ? -6 : 6;
  const pieces = rest.map(({ x, y }, index) => {
    const before = rest[index - 1] ?? first;
    const middle = (before.y + y - lead) / 2;
    return before.x === x ? `V${y}` : `C${before.x} ${middle} ${x} ${middle} ${x} ${y - lead}V${y}`;
  });
  return `M${first.x} ${first.y}${pieces.join("")}`;
}
