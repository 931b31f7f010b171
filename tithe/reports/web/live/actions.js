// The buttons that change or download a study.

import { html, useRef, useState } from "vendor/libraries.js";
import { Alert } from "elements.js";
import { duration } from "format.js";
import { isActive } from "headline.js";
import { post, request } from "live/api.js";

// `act(name, work)` is an event handler that does its work once at a time, and `failure` says why the last failed.
function useActions() {
  const running = useRef(new Set()), [, setCount] = useState(0), [failure, setFailure] = useState("");
  const act = (name, work) => async (event) => {
    event.preventDefault();
    // A double click's second half may land on the button that has replaced this one.
    if (event.detail > 1 || running.current.has(name)) return;
    setCount(running.current.add(name).size);
    setFailure("");
    await work(event).catch((error) => setFailure(`${name} failed: ${error.message}.`));
    running.current.delete(name);
    setCount(running.current.size);
  };
  const button = (name, work) => html`<button key=${name} aria-busy=${running.current.has(name)} onClick=${act(name, work)}>${name}</button>`;
  return { act, button, failure };
}

async function download(study, path, suffix) {
  const href = URL.createObjectURL(await (await request(`studies/${study.id}/${path}`)).blob());
  Object.assign(document.createElement("a"), { href, download: `${study.id}.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function isOutOfTime({ plan, cost, state, status, resumption }) {
  const stoppedEarly = state === "succeeded" && status && !resumption;
  return Boolean(plan.limits.time && (cost.wall_seconds >= plan.limits.time || stoppedEarly));
}

function ExtendForm({ study, onSubmit, onClose }) {
  const limit = study.plan.limits.time, outOfTime = isOutOfTime(study);
  return html`
    <form class="card row extend" onSubmit=${onSubmit}>
      <label>More configurations <input name="trials" type="number" min="1" defaultValue=${outOfTime ? "" : "10"} /></label>
      ${limit && html`<label>More time <input name="time" placeholder="30m" required=${outOfTime} defaultValue=${outOfTime ? duration(Math.ceil(limit)).replaceAll("min", "m") : ""} /></label>`}
      <button class="primary">Start</button>
      <button type="button" onClick=${onClose}>Close</button>
    </form>`;
}

// The buttons are aligned at the end and Cancel is last, so it stays in its place as others appear.
export function Actions({ study, user, onChange }) {
  const { act, button, failure } = useActions(), [extending, setExtending] = useState(false);
  const active = isActive(study), mayChange = user.role === "admin" || (user.role === "member" && study.owner === user.name);
  const change = (verb, body) => post(`studies/${study.id}/${verb}`, body).then((changed) => (setExtending(false), onChange(changed)));
  const extend = ({ target }) => change("resume", Object.fromEntries([...new FormData(target)].filter(([, value]) => value.trim())));
  const unfinished = !active && (study.state !== "succeeded" || study.resumption) && !isOutOfTime(study);
  return html`
    <div class="actions">
      ${active && study.dashboard && html`<a key="dashboard" href=${study.dashboard} target="_blank" rel="noreferrer">Ray dashboard</a>`}
      ${study.best && button(study.final ? "Download model" : "Download result", () => download(study, `export?model=${Boolean(study.final)}`, "zip"))}
      ${study.best && button("Report", () => download(study, "report", "html"))}
      ${(study.state !== "queued" || study.resumption) && button("Log", () => download(study, "logs", "log"))}
      ${mayChange && !active && html`<button key="extend" aria-expanded=${extending} onClick=${() => setExtending(true)}>Extend</button>`}
      ${mayChange && unfinished && button(study.state === "succeeded" ? "Finish the extension" : "Resume", () => change("resume"))}
      ${mayChange && active && button("Cancel", () => change("cancel"))}
    </div>
    ${extending && !active && html`<${ExtendForm} study=${study} onSubmit=${act("Extend", extend)} onClose=${() => setExtending(false)} />`}
    <${Alert}>${failure}<//>`;
}

export function TrainButton({ study, number }) {
  const { button, failure } = useActions();
  const train = async () => (location.hash = (await post(`studies?from_study=${study.id}&from_trial=${number}`)).id);
  return html`${button("Train this one", train)}<${Alert}>${failure}<//>`;
}
