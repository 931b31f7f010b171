// What the controller worked out from a study's trials.

import { html, sum } from "vendor/libraries.js";
import { Card, Meters, Table } from "elements.js";
import { count, duration } from "format.js";

const PARTS = { training: "Training", selection: "Selection", validation: "Validation", other: "Set-up, checkpoints", waiting: "Start-up, waiting" };
const MOST_PARAMETERS = 12;

const whole = (share) => `${Math.round(100 * share)}%`;

function Importance({ importance }) {
  const rows = Object.entries(importance).sort((a, b) => b[1] - a[1]).slice(0, MOST_PARAMETERS).map(([name, share]) => [name, share, whole(share)]);
  return rows.length > 0 && html`
    <${Card} title="What matters" note="Each parameter's share of what a random forest explains of the scores."><${Meters} rows=${rows} /><//>`;
}

function TimeSpent({ time }) {
  const total = sum(Object.keys(PARTS), (key) => time[key]);
  const rows = Object.entries(PARTS).map(([key, name]) => [name, time[key], `${duration(time[key])} · ${whole(time[key] / total)}`]);
  return html`<${Card} title="Where the time went" note="Added up over ${count(time.workers, "worker")}."><${Meters} rows=${rows} /><//>`;
}

function Finalists({ finalists, ended, results: { score, configNumbers } }) {
  const most = Math.max(...finalists.map((each) => each.final_epochs));
  const rows = finalists.map((each) => [
    configNumbers.get(each.config_id),
    `#${each.search_rank} · ${score.show(each.search_score)}`,
    `#${each.final_rank} · ${score.show(each.final_score)}`,
    `${each.final_epochs}${each.final_epochs < most && ended ? ", stopped" : ""}`,
  ]);
  return html`
    <${Card} title="Did the search's ranking hold?" note="The finalists' validation scores. One that was stopped had fewer epochs.">
      <${Table} headers=${["Config", "In the search", "On all the data", "Epochs"]} rows=${rows} />
    <//>`;
}

function Classes({ classes }) {
  const shown = classes.length > 10 ? [...classes.slice(0, 5), ...classes.slice(-5)] : classes;
  const rows = shown.map(({ name, of_subsets, of_data }) => [name, of_subsets / of_data, `${(of_subsets / of_data).toFixed(2)}×`]);
  const note = `A class's share of the subsets, over its share of the data.${shown === classes ? "" : " The five at each end."}`;
  return html`<${Card} title="Classes that the selector favours" note=${note}><${Meters} rows=${rows} /><//>`;
}

export const Insights = ({ insights: { importance, time, finalists, classes }, study, results }) => html`
  <${Importance} importance=${importance} />
  ${time && html`<${TimeSpent} time=${time} />`}
  ${finalists.length > 1 && html`<${Finalists} finalists=${finalists} ended=${study.finished_at} results=${results} />`}
  ${classes.length > 0 && html`<${Classes} classes=${classes} />`}`;
