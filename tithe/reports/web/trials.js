// Stored trials, as the tables and charts need them.

import { extent } from "vendor/libraries.js";
import { furtherMetrics, scoreOf } from "metrics.js";

export const distinct = (values) => [...new Set(values)];

function addDotted(settings, config, prefix = "") {
  for (const [key, value] of Object.entries(config)) {
    const nested = value instanceof Object && !Array.isArray(value) && Object.keys(value).length;
    if (nested) addDotted(settings, value, `${prefix}${key}.`);
    else settings.set(prefix + key, value);
  }
  return settings;
}

// The configuration that trains what a trial found.
export const foundConfig = ({ architecture, config }) => (architecture ? { architecture, ...config } : config);

// That as a Map, with nested keys joined by dots.
export const settingsOf = (trial) => addDotted(new Map(), foundConfig(trial));

// What to compare a setting's values by.
export const identity = (value) => (value instanceof Object ? JSON.stringify(value) : value);

function variedNames(trials) {
  const names = new Set();
  for (const trial of trials) for (const name of trial.settings.keys()) names.add(name);
  const value = (trial, name) => identity(trial.settings.get(name));
  return [...names].filter((name) => trials.some((trial) => value(trial, name) !== value(trials[0], name)));
}

// Gives each trial its `start` and `end`, in seconds of running time. The pauses between launches are left out.
function addTimes(trials) {
  let elapsed = 0;
  const launches = Map.groupBy(trials.filter((trial) => trial.started_at), (trial) => trial.attempt);
  for (const [, own] of [...launches].sort(([a], [b]) => a - b)) {
    const moments = own.map((trial) => Date.parse(trial.started_at) / 1000), offset = elapsed - extent(moments)[0];
    own.forEach((trial, index) => {
      trial.start = moments[index] + offset;
      trial.end = trial.start + trial.seconds;
      elapsed = Math.max(elapsed, trial.end);
    });
  }
}

// What every view of a study's trials starts from.
export function resultsOf(plan, stored) {
  const configNumbers = new Map(distinct(stored.map((trial) => trial.config_id)).map((id, index) => [id, index]));
  const trials = stored.map((trial) => ({
    ...trial,
    state: trial.failure === "infeasible" ? "refused" : trial.state,
    settings: settingsOf(trial),
    metrics: { ...trial.footprint, ...trial.measurements.at(-1)?.metrics },
    start: null,
    end: null,
  }));
  addTimes(trials);
  const scored = trials.filter((trial) => trial.state === "succeeded" && trial.validation_score != null);
  return {
    plan,
    trials,
    scored,
    searched: scored.filter((trial) => trial.phase === "search"),
    varied: variedNames(trials),
    configNumbers,
    score: scoreOf(plan),
    further: furtherMetrics(plan),
  };
}

// Each configuration's last trial.
export const furthest = (trials) => [...new Map(trials.map((trial) => [trial.config_id, trial])).values()];

// The measurements of each training, through the trials that continued it from its checkpoints.
export function trainings(trials) {
  const found = [], open = new Map();
  for (const trial of trials.filter((each) => each.measurements.length)) {
    const place = (epochs) => `${trial.phase} ${trial.config_id} ${epochs}`;
    let points = trial.start_epoch > 0 && open.get(place(trial.start_epoch));
    if (!points) found.push((points = []));
    const reached = points.at(-1)?.epochs ?? -1;
    for (const { epochs, metrics } of trial.measurements) if (epochs > reached) points.push({ epochs, metrics, trial });
    open.delete(place(trial.start_epoch));
    open.set(place(trial.epochs), points);
  }
  return found;
}
