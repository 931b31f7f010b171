// A study's metrics: their names, their units, and which way the score is better.

import { ABSENT, number } from "format.js";

const BUILT_IN = new Map(Object.entries(JSON.parse(document.getElementById("objectives").textContent)));

export function metricOf(plan, key) {
  const isUsers = key === plan.objective ? plan.direction : plan.train;
  const known = isUsers ? undefined : BUILT_IN.get(key), unit = key === "latency" ? " ms" : "";
  const written = (value) => (known?.is_share ? `${(100 * value).toFixed(2)}%` : number(value) + unit);
  return {
    key,
    name: known ? key.replace("-", " ") : key === "auto" ? "score" : key.split(":").pop(),
    show: (value) => (value == null ? ABSENT : written(value)),
    tick: known?.is_share ? (value) => `${number(Number((100 * value).toPrecision(12)))}%` : undefined,
    unit,
    log: key === "latency" || key === "parameters",
    known,
  };
}

export function scoreOf(plan) {
  const metric = metricOf(plan, plan.objective), sign = (metric.known?.direction ?? plan.direction) === "max" ? 1 : -1;
  return { ...metric, sign, gain: (trial) => sign * trial.validation_score };
}

// Those that the objectives and the constraints name beside the score.
export const furtherMetrics = (plan) =>
  Object.keys({ ...plan.objectives, ...plan.constraints }).filter((key) => key !== plan.objective).map((key) => metricOf(plan, key));
