// The trials that no other beats on every objective.

import { Plot, html, useState } from "vendor/libraries.js";
import { Chart, across, bestFirst, kindOf, kindScale, metricScale, thinned, tips, withoutWorst } from "charts/chart.js";
import { Card, Select, Settings, Table, TrialLink } from "elements.js";
import { effort } from "format.js";
import { metricOf } from "metrics.js";
import { furthest, settingsOf } from "trials.js";

const MOST_DOTS = 1000;

function options({ plan, scored }, { pareto, final }, xMetric, yMetric, width) {
  const point = (trial) => ({ trial, x: trial.metrics[xMetric.key], y: trial.metrics[yMetric.key] });
  const front = pareto.map((best) => point({ ...best, number: best.trial })).sort((a, b) => a.x - b.x);
  const onFront = new Set(pareto.map((best) => best.trial)), sign = plan.objectives[yMetric.key] === "max" ? 1 : -1;
  const beaten = furthest(scored).filter((trial) => !onFront.has(trial.number)).map(point).filter(({ x, y }) => x != null && y != null);
  const others = thinned(bestFirst(beaten, ({ y }) => sign * y), MOST_DOTS);
  const bounds = ({ key }) => Object.values(plan.constraints?.[key] ?? {}).filter(Number.isFinite);
  const scale = (metric, points, axis) => metricScale(metric, points.map((each) => each[axis]));
  const [x, y] = [scale(xMetric, [...front, ...others], "x"), scale(yMetric, [...front, ...withoutWorst(others)], "y")];
  const inside = ({ domain: [low, high] }) => (value) => low <= value && value <= high;
  const dashed = { stroke: "var(--failed)", strokeDasharray: "4 3" }, title = (metric) => `${metric.name}${metric.unit && `,${metric.unit}`}`;
  const measured = (metric, value) => `${metric.name} ${metric.show(value)}`;
  return {
    height: 300,
    x: across(title(xMetric), { ...x, inset: 12, ticks: width / 120 }),
    y: { ...y, inset: 12, label: title(yMetric), labelArrow: false },
    color: { ...kindScale(front.map(({ trial }) => trial)), legend: true },
    marks: [
      Plot.ruleX(bounds(xMetric).filter(inside(x)), dashed),
      Plot.ruleY(bounds(yMetric).filter(inside(y)), dashed),
      Plot.dot(others, { x: "x", y: "y", r: 2.5, fill: "var(--soft)", fillOpacity: 0.4 }),
      Object.keys(plan.objectives).length === 2 ? Plot.line(front, { x: "x", y: "y", stroke: "var(--strong)", strokeWidth: 1 }) : null,
      Plot.dot(front, { x: "x", y: "y", r: 5, fill: ({ trial }) => kindOf(trial) }),
      Plot.dot(front.filter(({ trial }) => trial.number === final?.trial), { x: "x", y: "y", r: 9, stroke: "var(--strong)" }),
      tips([...front, ...others], ({ trial, x, y }) => `Trial ${trial.number}, ${effort(trial)}\n${measured(yMetric, y)}\n${measured(xMetric, x)}`),
    ],
  };
}

// `training(number)` is what offers to train a trial in full.
export function Pareto({ study, results, training, onOpen }) {
  const [chosen, choose] = useState(null), { plan, pareto, final } = study;
  if (!pareto.length) return null;
  const metrics = Object.keys(plan.objectives).map((key) => metricOf(plan, key)), [first, ...rest] = metrics;
  const second = rest.find(({ key }) => key === chosen) ?? rest[0];
  const controls = rest.length > 1 && html`
    <${Select} label="Horizontal axis" value=${second.key} options=${rest.map(({ key, name }) => [key, name])} onChoose=${choose} />`;
  const rows = pareto.map((best) => [
    html`<${TrialLink} number=${best.trial} onOpen=${onOpen} />`,
    ...metrics.map(({ key, show }) => show(best.metrics[key])),
    best.trial === final?.trial ? html`<b>The kept model</b>` : training(best.trial),
    `${best.phase}, ${effort(best)}`,
    html`<${Settings} settings=${settingsOf(best)} names=${results.varied} />`,
  ]);
  const note = "No other trial beats these on every objective. A search trial may have had only a short run. Grey dots are the rest, and a ring marks the kept model.";
  return html`
    <${Card} title="Pareto front" note=${note} controls=${controls} wide>
      <${Chart} label="Pareto front" draw=${(width) => options(results, study, second, first, width)} inputs=${[results, study, second.key]} onOpen=${onOpen} />
      <${Table} headers=${["Trial", ...metrics.map(({ name }) => name), "", "Training", "Settings"]} rows=${rows} keys=${pareto.map((best) => best.trial)} />
    <//>`;
}
