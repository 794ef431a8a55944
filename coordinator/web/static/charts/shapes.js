// The drawings that do not run along time: shares, correlations and the tree.
"use strict";

const NODE_TONES = {
  ok: "good", warming: "busy", joining: "busy", idle: "warn", stalled: "warn", missing: "bad",
};
const NAMED_LEAVES = 16;
const NAMED_DEPTH = 3;

function shareBar(share, colour = "var(--accent)") {
  const style = `width: ${(100 * clamp(share, 0, 1)).toFixed(1)}%; background: ${colour}`;
  return html("span.bar", {}, html("span", { style }));
}

/** The outline of a scatter plot of two standardised columns, before and after. */
function correlationEllipses([before, after]) {
  const ellipse = (name, r) => {
    const [rx, ry] = [1 + r, 1 - r].map((variance) => Math.max(0.4, 16 * Math.sqrt(variance)));
    return svg("ellipse", { class: name, rx, ry, transform: "rotate(-45)" });
  };
  return svg("svg", { class: "ellipses", viewBox: "-20 -20 40 40", "aria-hidden": "true" },
    ellipse("before", before), ellipse("after", after));
}

function correlationShade(r) {
  const colour = r < 0 ? "255 150 70" : "70 170 255";
  return `background: rgb(${colour} / ${(0.62 * Math.abs(r)).toFixed(2)})`;
}

/** Every seated node with its depth and its place among the leaves, parents first. */
function layOutTree(nodes) {
  const root = { name: "coordinator", depth: 0, children: [] };
  const seats = new Map(nodes.map((node) => [node.name, { ...node, children: [] }]));
  for (const seat of seats.values()) (seats.get(seat.parent) ?? root).children.push(seat);
  const order = [root];
  for (const seat of order) {
    for (const child of seat.children) {
      order.push(Object.assign(child, { depth: seat.depth + 1, above: seat }));
    }
  }
  for (const seat of order.toReversed()) {
    seat.leaves = seat.children.reduce((sum, child) => sum + child.leaves, 0) || 1;
  }
  root.first = 0;
  for (const seat of order) {
    seat.children.reduce((next, child) => (child.first = next) + child.leaves, seat.first);
    seat.middle = seat.first + seat.leaves / 2;
  }
  return order;
}

/** A small tree is drawn with its names, and a large one as rings of dots. */
function treeChart(nodes) {
  const seats = layOutTree(nodes);
  const [leaves, depth] = [seats[0].leaves, Math.max(1, seats.at(-1).depth)];
  const named = leaves <= NAMED_LEAVES && depth <= NAMED_DEPTH;
  const [width, height] = [420, named ? 26 * leaves + 20 : 340];
  const column = Math.min(170, 280 / depth);
  for (const seat of seats) {
    const [turn, radius] = [(2 * Math.PI * seat.middle) / leaves, (160 * seat.depth) / depth];
    seat.x = named ? 40 + column * seat.depth : width / 2 + radius * Math.sin(turn);
    seat.y = named ? 14 + 26 * seat.middle : height / 2 - radius * Math.cos(turn);
  }
  const links = seats.filter((seat) => seat.above && seat.state !== "missing").map((seat) => {
    const { above, x, y } = seat;
    const half = (above.x + x) / 2;
    return `M${above.x} ${above.y}${named ? `C${half} ${above.y} ${half} ${y}` : "L"} ${x} ${y}`;
  });
  const troubledLast = seats.toSorted((a, b) => isTroubled(a) - isTroubled(b));
  const box = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The tree of nodes" };
  return svg("svg", { class: "tree", ...box },
    svg("path", { d: links.join("") }),
    troubledLast.map((seat) => treeSeat(seat, named, named ? 5 : clamp(400 / leaves, 1.6, 5))));
}

function isTroubled(node) {
  return ["warn", "bad"].includes(NODE_TONES[node.state]) && !(node.state === "idle" && node.ended);
}

function treeSeat(seat, named, radius) {
  const { x, y, name, state, children } = seat;
  const [letters, most] = [[...name], children.length ? 15 : 16];
  const short = letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : name;
  const place = children.length ? { x, y: y - 10, "text-anchor": "middle" } : { x: x + 10, y: y + 4 };
  return svg("g", { "data-tone": seat.above ? NODE_TONES[state ?? "ok"] : null },
    svg("title", {}, state ? `${name}: ${state}` : name),
    svg("circle", { cx: x, cy: y, r: isTroubled(seat) || !seat.above ? 5.5 : radius }),
    named && svg("text", place, short));
}
