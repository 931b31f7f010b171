// The cards under a study's headline, live or in a report.

import { html, useMemo, useState } from "vendor/libraries.js";
import { BestArchitecture, SupernetScores } from "architecture.js";
import { LearningCurves, RunLengths } from "charts/curves.js";
import { History } from "charts/history.js";
import { Parallel } from "charts/parallel.js";
import { Pareto } from "charts/pareto.js";
import { Timeline } from "charts/timeline.js";
import { Insights } from "insights.js";
import { Provenance } from "provenance.js";
import { TrialDialog } from "trial-dialog.js";
import { TrialTable } from "trial-table.js";
import { resultsOf } from "trials.js";
import { Winner } from "winner.js";

// `training(number)` is what offers to train a trial in full. The children are further cards.
export function Details({ study: latest, trials, insights, provenance, training, children }) {
  // A running study's clock and progress change at every reading, and no card shows them.
  const study = useMemo(() => latest, [JSON.stringify({ ...latest, cost: null, progress: null })]);
  const results = useMemo(() => resultsOf(study.plan, trials), [JSON.stringify(study.plan), trials]);
  const [opened, onOpen] = useState(null), shared = { study, results, training, onOpen };
  const cards = useMemo(() => html`
    <${BestArchitecture} ...${shared} />
    <${Winner} ...${shared} />
    <${Pareto} ...${shared} />
    <${History} ...${shared} />
    <${LearningCurves} ...${shared} />
    <${RunLengths} ...${shared} />
    <${Parallel} ...${shared} importance=${insights?.importance} />
    ${insights && html`<${Insights} ...${shared} insights=${insights} />`}
    <${SupernetScores} ...${shared} />
    <${Timeline} ...${shared} />
    <${TrialTable} ...${shared} />`, [study, results, insights]);
  const trial = results.trials[opened];
  return html`
    <div class="cards">${cards}${children}<${Provenance} study=${study} provenance=${provenance} /></div>
    ${trial && html`<${TrialDialog} ...${shared} trial=${trial} onClose=${() => onOpen(null)} />`}`;
}
