// Each trial's score against the time at which it ended.

import { Plot, html } from "vendor/libraries.js";
import { Chart, bestFirst, describe, kindOf, kindScale, metricScale, thinned, timeScale, tips, withoutWorst } from "charts/chart.js";
import { Card } from "elements.js";

const MOST_DOTS = 1000;

function options({ scored, score }) {
  const timed = scored.filter((trial) => trial.end != null), ranked = bestFirst(timed, score.gain), records = [];
  const point = (trial) => ({ trial, x: trial.end, y: trial.validation_score });
  for (const trial of timed.toSorted((a, b) => a.end - b.end)) {
    if (!records.length || score.gain(trial) > score.gain(records.at(-1))) records.push(trial);
  }
  const points = [...new Set([...thinned(ranked, MOST_DOTS), ...records, ...timed.filter((trial) => trial.phase !== "search")])].map(point);
  const steps = [...records.map(point), { x: Math.max(...points.map((each) => each.x)), y: ranked[0].validation_score }];
  return {
    x: timeScale(timed),
    y: metricScale(score, withoutWorst(ranked).map((trial) => trial.validation_score)),
    color: kindScale(timed),
    marks: [
      Plot.line(steps, { x: "x", y: "y", curve: "step-after", stroke: "var(--strong)" }),
      Plot.dot(points, { x: "x", y: "y", r: points.length > 300 ? 2 : 3.5, fill: ({ trial }) => kindOf(trial), fillOpacity: 0.75 }),
      tips(points, ({ trial }) => describe(trial, score)),
    ],
  };
}

export function History({ results, onOpen }) {
  if (!results.scored.some((trial) => trial.end != null)) return null;
  const sampled = results.scored.length > MOST_DOTS ? ", and only the best and a sample are shown" : "";
  return html`
    <${Card} title="Best score against time" note="Validation ${results.score.name}. The worst trials are drawn at the edge${sampled}.">
      <${Chart} label="Best score against time" draw=${() => options(results)} inputs=${[results]} onOpen=${onOpen} />
    <//>`;
}
