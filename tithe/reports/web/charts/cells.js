// A cell as a graph.

import { Plot, html } from "vendor/libraries.js";
import { Chart } from "charts/chart.js";

// Either notation gives, for each cell, edges as [source, target, operation] and the nodes' names.
function readCells(architecture) {
  if (architecture.startsWith("|")) {
    const edges = architecture.split("+").flatMap((node, index) =>
      [...node.matchAll(/(\w+)~(\d)/g)].map(([, name, source]) => [Number(source), index + 1, name]));
    return [{ title: "Cell", edges, nodes: ["in", "1", "2", "out"] }];
  }
  return [...architecture.matchAll(/(normal|reduce)=\[(.*?)\]/g)].map(([, kind, pairs]) => ({
    title: `${kind === "normal" ? "Normal" : "Reduction"} cell; its output joins nodes 2 to 5`,
    edges: [...pairs.matchAll(/'(\w+)', *(\d)/g)].map(([, name, source], index) => [Number(source), 2 + (index >> 1), name]),
    nodes: ["k−2", "k−1", "2", "3", "4", "5"],
  }));
}

function options({ edges, nodes }) {
  const arcs = edges.filter(([, , name]) => name !== "none").map(([source, target, name]) => {
    const span = target - source, y = span === 1 ? 0 : (target % 2 ? 1 : -1) * span;
    return { source, target, x: (source + target) / 2, y, name };
  });
  const path = arcs.flatMap(({ source, target, x, y }, arc) => [[source, 0, arc], [x, y, arc], [target, 0, arc]]);
  const place = { x: (_, index) => index, y: () => 0 };
  return {
    height: 60 * nodes.length, margin: 26, marginLeft: 26, marginBottom: 26,
    axis: null,
    y: { domain: [1 - nodes.length, nodes.length - 1] },
    marks: [
      Plot.line(path, { z: ([, , arc]) => arc, curve: "natural", stroke: "var(--search)", className: "edges" }),
      Plot.text(arcs, { x: "x", y: "y", dy: -9, text: ({ name }) => `${name} →`, stroke: "var(--card)", strokeWidth: 4, fill: "currentColor" }),
      Plot.dot(nodes, { ...place, r: 20, fill: "var(--card)", stroke: "var(--strong)" }),
      Plot.text(nodes, place),
    ],
  };
}

export const Cells = ({ architecture }) => readCells(architecture).map((cell) => html`
  <p class="note">${cell.title}</p>
  <div class="scroll cell"><${Chart} label=${cell.title} draw=${() => options(cell)} inputs=${[architecture]} /></div>`);
