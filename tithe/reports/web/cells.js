// An architecture as a graph, and the scores that chose it.

const CELL_HEIGHT = 240;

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

function cellGraph({ title, edges, nodes }) {
  const width = 2 * WIDTH, middle = CELL_HEIGHT / 2, x = (node) => 50 + (node * (width - 100)) / (nodes.length - 1);
  const arcs = edges.filter(([, , name]) => name !== "none").map(([source, target, name]) => {
    const span = target - source, lift = span === 1 ? 0 : ((source + span) % 2 ? 1 : -1) * (14 + 17 * span);
    const [from, to, top] = [x(source), x(target), middle + lift];
    return [
      svg("path", { class: "edge", d: `M${from} ${middle} Q${(from + to) / 2} ${middle + 2 * lift} ${to} ${middle}` }),
      label((from + to) / 2, top - 6, `${name} →`),
    ];
  });
  const circles = nodes.map((name, node) => [svg("circle", { cx: x(node), cy: middle, r: 20, class: "node" }), label(x(node), middle + 4, name)]);
  return [el("p", { class: "note" }, title), figure(title, width, CELL_HEIGHT, arcs, circles)];
}

function architectureCards(study, trials) {
  const architecture = (study.final ?? study.best)?.architecture;
  if (!architecture) return null;
  const search = trials.find((trial) => trial.architecture === architecture && trial.decisions.length + trial.alpha.length);
  const operations = distinct(search?.alpha.flatMap((each) => Object.keys(each.weights)) ?? []);
  const shade = (weight) => weight !== undefined && el("span", { class: "weight", style: `--weight:${Math.min(80, 100 * weight)}%` }, weight.toFixed(3));
  const scores = ({ without }) => Object.entries(without).sort((a, b) => a[1] - b[1]).map(([name, score]) => `${name} ${score.toFixed(3)}`).join(", ");
  const best = card("Best architecture", null, [readCells(architecture).map(cellGraph), el("code", {}, architecture)], true);
  return { best, scores: [
    search?.alpha.length > 0 && card("Architecture weights", `The softmax of α on each edge, at the end of trial ${search.number}.`,
      table(["Edge", ...operations], search.alpha.map((each) => [each.edge, ...operations.map((name) => shade(each.weights[name]))])), true),
    search?.decisions.length > 0 && card("Projection", "The supernet's score (minus its loss, by default) without each candidate, in the order of the decisions. The one that is missed most is kept.",
      table(["Decision", "Outcome", "Score without"], search.decisions.map((each) => [each.subject, each.outcome, scores(each)])), true),
  ] };
}
