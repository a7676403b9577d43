// The view of a function's control-flow graph at one stage.

import { button, classes, counted, figure, html, notice, svg } from "./dom.js";
import { idOf } from "./data.js";
import { BOX, layOut } from "./layout.js";
import { amendSoon, linkTo } from "./place.js";
import { verdictOf } from "./remarks.js";
import { stageAt, stageBar } from "./stages.js";

/** @import { Block, Flow } from "./flow.js" */
/** @import { Place } from "./place.js" */
/** @import { Remark, Stage, Subject, View } from "./stages.js" */

/** No one can read a picture of more. */
const MOST_BLOCKS = 300;
/** In a part of a graph, a wide switch must not take all the room. */
const MOST_NEIGHBOURS = 6;

/**
 * @param {Subject} subject
 * @param {Place} place
 * @returns {View}
 */
export function graphView(subject, place) {
  const stage = stageAt(subject, place);
  const { flow } = stage;
  const chosen = flow.blocks.get(place.block ?? "");
  const centre = chosen && chosen.order >= 0 ? chosen : flow.reached[0];
  const blocks = flow.reached.length > MOST_BLOCKS ? neighbourhood(centre) : flow.reached;
  const links = { f: idOf(subject.func), view: "graph", stage: stage.name };
  const { picture, width, height } = drawGraph(subject, stage, blocks, links, chosen);
  const canvas = html("div", { class: "canvas", tabindex: 0 }, picture);

  let scale = 1;
  /** @param {number} wanted */
  const zoom = (wanted) => {
    const factor = Math.min(Math.max(wanted, 0.02), 3) / scale;
    const [halfWidth, halfHeight] = [canvas.clientWidth / 2, canvas.clientHeight / 2];
    const middle = [(canvas.scrollLeft + halfWidth) * factor, (canvas.scrollTop + halfHeight) * factor];
    scale *= factor;
    picture.style.width = `${width * scale}px`;
    picture.style.height = `${height * scale}px`;
    canvas.scrollTo(middle[0] - halfWidth, middle[1] - halfHeight);
    amendSoon({ zoom: scale === 1 ? undefined : scale.toPrecision(4) });
  };
  const fit = () => zoom(Math.min(1, canvas.clientWidth / width, canvas.clientHeight / height));
  const legend = [["loop", "loop"], ["fast", "fast copy"], ["cold", "cold"], ["back", "back edge"]];
  const tools = html(
    "div",
    { class: "tools" },
    blockChooser(flow, links),
    button("Larger", "+", () => zoom(scale * 1.3)),
    button("Smaller", "-", () => zoom(scale / 1.3)),
    button("Fit", "0", fit),
    legend.map(([style, name]) => html("span", { class: `legend ${style}` }, name)),
  );

  const unreached = flow.blocks.size - flow.reached.length;
  const notices = [
    blocks.length < flow.reached.length &&
      notice(`Of ${counted(flow.reached.length, "block")}, these ${figure(blocks.length)} are near ${centre.name}. `,
        "Choose another block or loop, or follow a “more” link."),
    !!place.block && !chosen && notice(`There is no ${place.block} at this stage.`),
    unreached > 0 && notice(`Not drawn: ${counted(unreached, "unreachable block")}.`),
  ];
  const settle = () => {
    zoom(Number(place.zoom) || 1);
    const box = picture.querySelector(`[data-block="${centre.name}"]`);
    box?.scrollIntoView({ block: "center", inline: "center" });
  };
  // A chosen block is followed to its new place.
  const carry = () => ({ zoom: scale.toPrecision(4), ...(chosen ? {} : { top: `${canvas.scrollTop}`, left: `${canvas.scrollLeft}` }) });
  return { element: html("div", { class: "view graph" }, stageBar(subject, place, carry), tools, notices, canvas), settle };
}

/**
 * The blocks within fewest edges of `centre`, either way, in reverse postorder.
 * @param {Block} centre
 */
function neighbourhood(centre) {
  const near = new Set([centre]);
  for (const block of near) {
    const most = block === centre ? MOST_BLOCKS : MOST_NEIGHBOURS;
    for (const other of [...block.successors.slice(0, most), ...block.predecessors.slice(0, most)]) {
      if (near.size < MOST_BLOCKS) near.add(other);
    }
  }
  return [...near].sort((a, b) => a.order - b.order);
}

/**
 * A field for a block's name or number, which suggests the loops.
 * @param {Flow} flow
 * @param {Place} links
 */
function blockChooser(flow, links) {
  const field = html("input", { list: "headers", placeholder: "Block or loop  ( f )", "aria-label": "Go to block", "data-key": "f" });
  field.addEventListener("change", () => {
    location.hash = linkTo({ ...links, block: field.value.trim().replace(/^(?=\d)/, "block") });
  });
  const options = flow.loops.map(({ header, depth, size }) =>
    html("option", { value: header.name }, `loop of ${counted(size, "block")}, depth ${depth}`),
  );
  return [field, html("datalist", { id: "headers" }, options)];
}

/**
 * @param {Subject} subject
 * @param {Stage} stage
 * @param {Block[]} blocks
 * @param {Place} links
 * @param {Block | undefined} chosen
 */
function drawGraph({ remarks }, stage, blocks, links, chosen) {
  const numbers = new Map(blocks.map((block, index) => [block, index]));
  /** @type {[number, number][]} */
  const edges = [];
  blocks.forEach((block, from) => {
    for (const to of block.successors.flatMap((next) => numbers.get(next) ?? [])) edges.push([from, to]);
  });
  const { width, height, corners, paths } = layOut(blocks.length, edges);

  const lines = edges.map(([from, to], index) => {
    const kind = from >= to ? "back" : "forward";
    return svg("path", { class: `edge ${kind}`, d: paths[index], "marker-end": `url(#${kind})` });
  });
  const boxes = blocks.map((block, index) => {
    const box = drawBlock(block, stage, remarks.filter((remark) => [remark.block, remark.copy].includes(block.name)), links);
    box.classList.toggle("target", block === chosen);
    const own = lines.filter((_, edge) => edges[edge].includes(index));
    for (const [event, isLit] of Object.entries({ pointerenter: true, focus: true, pointerleave: false, blur: false })) {
      box.addEventListener(event, () => own.forEach((line) => line.classList.toggle("lit", isLit)));
    }
    const hidden = [...block.successors, ...block.predecessors].filter((other) => !numbers.has(other));
    const label = svg("text", { x: BOX.width, y: BOX.height + 12 }, `${figure(hidden.length)} more`);
    const next = block === chosen ? hidden.at(0) : block;
    const more = hidden.length > 0 && svg("a", { class: "more", href: linkTo({ ...links, block: next?.name }) }, label);
    return svg("g", { transform: `translate(${corners[index].x} ${corners[index].y})` }, box, more);
  });
  const head = { markerUnits: "userSpaceOnUse", markerWidth: 8, markerHeight: 8, refX: 7, refY: 4, orient: "auto" };
  const heads = ["forward", "back"].map((id) => svg("marker", { id, ...head }, svg("path", { d: "M0 0L8 4L0 8z" })));
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, "aria-label": "Control-flow graph" }, heads, lines, boxes);
  return { picture, width, height };
}

/**
 * @param {Block} block
 * @param {Stage} stage
 * @param {Remark[]} remarks
 * @param {Place} links
 */
function drawBlock({ name, cold, size, last, loop, successors }, stage, remarks, links) {
  const isHeader = loop?.header.name === name;
  const depth = `depth-${Math.min(loop?.depth ?? 0, 4)}`;
  const style = classes("node", depth, isHeader && "header", cold && "cold", stage.fast.has(name) && "fast");
  const role = loop ? `depth ${loop.depth}` : successors.length === 0 && /^\w+/.exec(last)?.[0].slice(0, 11);
  const marks = [false, true].map((applied) =>
    remarks.some((remark) => remark.applied === applied) && svg("tspan", { class: applied ? "applied" : "missed" }, applied ? "✓" : "✗"),
  );
  const hint = [`${name}: ${counted(size, "instruction")}`, last, ...remarks.map((r) => `${verdictOf(r)}: ${r.message}`)];
  return svg(
    "a",
    { class: style, href: linkTo({ ...links, view: "ir", block: name }), "data-block": name },
    svg("title", {}, hint.join("\n")),
    svg("rect", { ...BOX, rx: 5 }),
    svg("text", { class: "name", x: 8, y: 16 }, name, isHeader && " ↻"),
    svg("text", { class: "detail", x: 8, y: 30 }, counted(size, "inst"), role && ` · ${role}`),
    remarks.length > 0 && svg("text", { class: "mark", x: BOX.width - 6, y: 16 }, marks),
  );
}
