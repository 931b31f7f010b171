// All that is known of one trial.

import { html, useLayoutEffect, useMemo, useRef } from "vendor/libraries.js";
import { Curves } from "charts/curves.js";
import { Badge, Card, Copy, Facts, Traceback } from "elements.js";
import { duration, effort } from "format.js";
import { metricOf } from "metrics.js";
import { placement } from "trial-table.js";
import { foundConfig, trainings } from "trials.js";

function facts(trial, { plan, configNumbers }) {
  const { worker, metrics, state } = trial, continued = trial.start_epoch ? `, continued from epoch ${trial.start_epoch}` : "";
  return [
    ["Training", state === "refused" ? "none: it breaks a constraint" : `${trial.phase}, ${effort(trial)}${continued}`],
    ["Config", `${configNumbers.get(trial.config_id)}, origin ${trial.origin}`],
    ...Object.entries(metrics).map(([key, value]) => [metricOf(plan, key).name, metricOf(plan, key).show(value)]),
    ["Time", trial.started_at && duration(trial.seconds)],
    ["Worker", worker && [worker.node, `process ${worker.pid}`, worker.device, worker.precision, placement(trial)].filter(Boolean).join(", ")],
    ["Retries", trial.retries],
  ];
}

export function TrialDialog({ trial, results, training, onClose }) {
  const dialog = useRef(), config = JSON.stringify(foundConfig(trial), null, 2);
  useLayoutEffect(() => dialog.current.showModal(), []);
  const curves = useMemo(() => {
    const related = results.trials.filter((each) => each.config_id === trial.config_id);
    return trainings(related).filter((curve) => curve.length > 1 && curve.some((point) => point.trial === trial));
  }, [results]);
  return html`
    <dialog ref=${dialog} closedby="any" aria-label="Trial ${trial.number}" onClose=${onClose}>
      <div class="title">
        <h1>Trial ${trial.number}</h1><${Badge} state=${trial.state} />
        <div class="actions"><button onClick=${() => dialog.current.close()}>Close</button></div>
      </div>
      <div class="cards">
        ${trial.error && html`<${Card} title="Reason" wide><${Traceback} error=${trial.error} open /><//>`}
        <${Card} title="Result" controls=${trial.state === "succeeded" && training(trial.number)}><${Facts} rows=${facts(trial, results)} /><//>
        <${Card} title="Settings" controls=${html`<${Copy} text=${config} />`}><pre tabindex="0">${config}</pre><//>
        <${Curves} title="Learning curve" plan=${results.plan} curves=${curves} />
      </div>
    </dialog>`;
}
