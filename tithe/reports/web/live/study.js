// One study, followed live.

import { html, useEffect } from "vendor/libraries.js";
import { Details } from "details.js";
import { Headline } from "headline.js";
import { Actions, TrainButton } from "live/actions.js";
import { read } from "live/api.js";
import { Labels } from "live/labels.js";
import { Trouble, useLoaded, usePolled } from "live/polling.js";

// Only trials that can have changed are read again: a failed one changes at a resume, and one that succeeded never.
async function readTrials(path, launch, before = { trials: [] }) {
  const isSettled = ({ state }) => state === "succeeded" || (state === "failed" && launch === before.launch);
  const open = before.trials.findIndex((trial) => !isSettled(trial)), from = open < 0 ? before.trials.length : open, fresh = [];
  for (let cursor = from; cursor != null; ) {
    const page = await read(`${path}/trials?limit=1000&cursor=${cursor}`);
    fresh.push(...page.items);
    cursor = page.next;
  }
  const known = before.trials.slice(from), same = known.length === fresh.length && JSON.stringify(known) === JSON.stringify(fresh);
  return { launch, trials: same ? before.trials : [...before.trials.slice(0, from), ...fresh] };
}

function Study({ path, polled, user }) {
  const { value: study, at, replace } = polled, { state, progress, final } = study;
  const launch = JSON.stringify([state, study.resumption, study.finished_at]);
  const trials = useLoaded((before) => readTrials(path, launch, before), state === "running" ? at : launch);
  const insights = useLoaded(() => read(`${path}/insights`), `${launch} ${progress.trials_done}`);
  const provenance = useLoaded(() => read(`${path}/provenance`), `${launch} ${progress.phase}`);
  const labels = useLoaded(() => read(`${path}/labels`), JSON.stringify(final));
  useEffect(() => void (document.title = `${study.name} · Tithe`), [study.name]);
  const training = (number) => user.role !== "viewer" && html`<${TrainButton} study=${study} number=${number} />`;
  const partial = [trials, insights, provenance, labels].find((each) => each.trouble);
  return html`
    <${Headline} study=${study} saving=${insights.value?.saving}><${Actions} study=${study} user=${user} onChange=${replace} /><//>
    ${trials.value ? html`
      <${Details} study=${study} trials=${trials.value.trials} insights=${insights.value} provenance=${provenance.value} training=${training}>
        ${labels.value && html`<${Labels} review=${labels.value} />`}
      <//>` : html`<p class="note">Reading the trials…</p>`}
    <${Trouble} trouble=${!polled.trouble && partial?.trouble} />`;
}

export function StudyView({ id, user }) {
  const path = `studies/${encodeURIComponent(id)}`, polled = usePolled(path);
  return html`${polled.value && html`<${Study} ...${{ path, polled, user }} />`}<${Trouble} ...${polled} />`;
}
