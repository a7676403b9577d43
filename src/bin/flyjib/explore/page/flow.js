// Reads the control flow out of a function's CLIF: edges, dominators and natural loops.

/**
 * @typedef {object} Block
 * @property {string} name
 * @property {boolean} cold
 * @property {number} size Its instructions.
 * @property {string} last The last of them.
 * @property {number | null} offset The first source location in it.
 * @property {Block[]} successors
 * @property {Block[]} predecessors
 * @property {number} order Its place in reverse postorder, or -1 if it cannot be reached.
 * @property {Block | null} dominator The immediate one.
 * @property {Loop | null} loop The innermost that holds it.
 *
 * @typedef {object} Loop
 * @property {Block} header
 * @property {Loop | null} parent
 * @property {Loop[]} children
 * @property {number} depth From 1.
 * @property {number} size Its blocks, with those of inner loops.
 *
 * @typedef {object} Flow
 * @property {Map<string, Block>} blocks
 * @property {Block[]} reached In reverse postorder.
 * @property {Loop[]} loops Each before those inside it.
 */

/**
 * @param {string} line
 * @returns {string | undefined} The block that the line starts.
 */
export function labelOf(line) {
  return /^block\d+/.exec(line)?.[0];
}

/**
 * @param {string[]} lines
 * @returns {Flow}
 */
export function readFlow(lines) {
  const blocks = readBlocks(lines);
  const [entry] = blocks.values();
  const reached = entry ? reversePostorder(entry) : [];
  for (const block of reached) {
    for (const next of block.successors) next.predecessors.push(block);
  }
  findDominators(reached);
  return { blocks, reached, loops: findLoops(reached) };
}

/** @param {string[]} lines */
function readBlocks(lines) {
  /** @type {Map<string, Block>} */
  const blocks = new Map();
  /** @type {Block | undefined} */
  let current;
  for (const line of lines) {
    const name = labelOf(line);
    if (name) {
      const links = { successors: [], predecessors: [], order: -1, dominator: null, loop: null };
      current = { name, cold: / cold:/.test(line), size: 0, last: "", offset: null, ...links };
      blocks.set(name, current);
    } else if (current && line !== "}") {
      const [, srcloc, instruction] = /^(?:@(\w+) )?([^;]*)/.exec(line) ?? [];
      current.size++;
      current.last = instruction.trim();
      if (srcloc) current.offset ??= parseInt(srcloc, 16);
    }
  }
  for (const block of blocks.values()) {
    const names = new Set(block.last.match(/\bblock\d+/g));
    block.successors = [...names].flatMap((name) => blocks.get(name) ?? []);
  }
  return blocks;
}

/** @param {Block} entry */
function reversePostorder(entry) {
  const seen = new Set([entry]);
  const stack = [{ block: entry, left: [...entry.successors] }];
  const order = [];
  while (stack.length > 0) {
    const { block, left } = stack[stack.length - 1];
    const next = left.pop();
    if (!next) {
      order.push(block);
      stack.pop();
    } else if (!seen.has(next)) {
      seen.add(next);
      stack.push({ block: next, left: [...next.successors] });
    }
  }
  order.reverse().forEach((block, index) => (block.order = index));
  return order;
}

/**
 * @param {Block} a
 * @param {Block} b
 */
function commonDominator(a, b) {
  while (a !== b) {
    if (a.order > b.order) a = a.dominator ?? b;
    else b = b.dominator ?? a;
  }
  return a;
}

/**
 * By Cooper, Harvey and Kennedy's "A Simple, Fast Dominance Algorithm".
 * @param {Block[]} reached
 */
function findDominators(reached) {
  for (let changed = true; changed; ) {
    changed = false;
    for (const block of reached.slice(1)) {
      const known = block.predecessors.filter((source) => source.dominator || source.order === 0);
      // From the last, a chain of sources is climbed once.
      const dominator = known.reduceRight(commonDominator);
      changed ||= dominator !== block.dominator;
      block.dominator = dominator;
    }
  }
}

/** @param {Block[]} reached */
function findLoops(reached) {
  /** @type {Loop[]} */
  const loops = [];
  for (const header of reached.toReversed()) {
    const work = header.predecessors.filter((p) => p.order >= header.order && commonDominator(p, header) === header);
    if (work.length === 0) continue;
    /** @type {Loop} */
    const loop = { header, parent: null, children: [], depth: 1, size: 1 };
    header.loop = loop;
    loops.push(loop);
    for (let block = work.pop(); block; block = work.pop()) {
      let inner = block.loop;
      while (inner?.parent) inner = inner.parent;
      if (inner === loop) continue;
      if (inner) inner.parent = loop;
      else block.loop = loop;
      loop.size += inner?.size ?? 1;
      for (const source of (inner?.header ?? block).predecessors) work.push(source);
    }
  }
  for (const loop of loops.reverse()) {
    loop.depth += loop.parent?.depth ?? 0;
    loop.parent?.children.push(loop);
  }

  const nested = [];
  const work = loops.filter((loop) => !loop.parent).reverse();
  for (let loop = work.pop(); loop; loop = work.pop()) {
    nested.push(loop);
    for (const child of loop.children.toReversed()) work.push(child);
  }
  return nested;
}
