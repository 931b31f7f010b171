// Any metric against the epochs trained: within each training, or over a configuration's separate runs.

import { Plot, html, useMemo, useState } from "vendor/libraries.js";
import { Chart, across, bestFirst, kindOf, kindScale, metricScale, thinned, tips, withoutWorst } from "charts/chart.js";
import { Card, Select } from "elements.js";
import { count, effort } from "format.js";
import { metricOf } from "metrics.js";
import { distinct, trainings } from "trials.js";

const MOST_CURVES = 100, MOST_POINTS = 200, MOST_DOTS = 1000;

const lastTrial = (curve) => curve.at(-1).trial;

function options(curves, metric, log, xScale) {
  const drawn = curves.map((curve, rank) => {
    const known = curve.filter(({ metrics }) => Number.isFinite(metrics[metric.key])), every = Math.ceil(known.length / MOST_POINTS);
    const kept = known.filter((_, index) => (known.length - 1 - index) % every === 0);
    return kept.map(({ epochs, metrics, trial }) => ({ x: epochs, y: metrics[metric.key], trial, rank }));
  }).filter((curve) => curve.length);
  const points = drawn.toReversed().flat(), colour = ({ trial }) => kindOf(trial);
  const leads = ({ rank, trial }) => rank === 0 || trial.phase === "final";
  const opacity = (point) => (leads(point) ? 1 : 0.35);
  return {
    x: xScale,
    y: metricScale(metric, withoutWorst(drawn).flat().map((point) => point.y), log),
    color: kindScale(points.map((point) => point.trial)),
    opacity: { type: "identity" },
    marks: [
      Plot.line(points, { x: "x", y: "y", z: "rank", stroke: colour, strokeOpacity: opacity, strokeWidth: (point) => (leads(point) ? 2.2 : 1.2) }),
      Plot.dot(points.length > MOST_DOTS ? drawn.map((curve) => curve.at(-1)) : points, { x: "x", y: "y", r: 2.5, fill: colour, fillOpacity: opacity }),
      tips(points, ({ trial, x, y }) => `Trial ${trial.number}, ${xScale.byRun ? effort(trial) : count(x, "epoch")}\n${metric.name} ${metric.show(y)}`),
    ],
  };
}

// `curves` are lists of points with `epochs`, `metrics` and a `trial`, best first.
export function Curves({ title, note, plan, curves, xScale = across("Epochs"), onOpen }) {
  const [chosen, choose] = useState(plan.objective), [log, setLog] = useState(false);
  const keys = useMemo(() => distinct(curves.flat().flatMap(({ metrics }) => Object.keys(metrics).filter((key) => metrics[key] != null))), [curves]);
  if (!keys.length) return null;
  const metric = metricOf(plan, keys.includes(chosen) ? chosen : keys[0]);
  const controls = html`
    <label><input type="checkbox" checked=${log} onChange=${() => setLog(!log)} /> Log scale</label>
    <${Select} label="Metric" value=${metric.key} options=${keys.map((key) => [key, metricOf(plan, key).name])} onChoose=${choose} />`;
  return html`
    <${Card} title=${title} note=${note} controls=${controls}>
      <${Chart} label=${title} draw=${() => options(curves, metric, log, xScale)} inputs=${[curves, metric.key, log]} onOpen=${onOpen} />
    <//>`;
}

function leading(curves, score) {
  const gain = (curve) => (lastTrial(curve).validation_score == null ? -Number.MAX_VALUE : score.gain(lastTrial(curve)));
  return thinned(bestFirst(curves, gain), MOST_CURVES);
}

const sampled = (curves) => (curves.length > MOST_CURVES ? ` These are the best of ${curves.length}, and a sample.` : "");

export function LearningCurves({ results, onOpen }) {
  const { plan, score } = results, all = useMemo(() => trainings(results.trials), [results]);
  const curves = useMemo(() => leading(all, score), [all]);
  return all.some((curve) => curve.length > 1) && html`
    <${Curves} title="Learning curves" note="Each line is one training. The best and the finalists are bold.${sampled(all)}" ...${{ plan, curves, onOpen }} />`;
}

// For a search that starts a configuration afresh at each length.
export function RunLengths({ results, onOpen }) {
  const { plan, score, searched } = results;
  const all = useMemo(() => {
    const points = searched.map((trial) => ({ epochs: trial.epochs * (trial.fraction ?? 1), metrics: trial.metrics, trial }));
    return [...Map.groupBy(points, ({ trial }) => trial.config_id).values()];
  }, [results]);
  const curves = useMemo(() => leading(all, score), [all]);
  if (searched.some((trial) => trial.start_epoch) || distinct(all.flat().map((point) => point.epochs)).length < 2) return null;
  const xScale = { ...across(searched.some((trial) => trial.fraction) ? "Full-data epochs" : "Epochs"), byRun: true };
  return html`
    <${Curves} title="Scores by length of run" note="A line joins one configuration's runs in the search.${sampled(all)}" ...${{ plan, curves, xScale, onOpen }} />`;
}
