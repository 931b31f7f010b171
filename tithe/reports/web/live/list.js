// The list of studies, with its filters. They are kept in the address, for a link or the Back button.

import { html, useEffect, useState } from "vendor/libraries.js";
import { Badge, Select, Table } from "elements.js";
import { duration, moment } from "format.js";
import { progressText } from "headline.js";
import { Trouble, usePolled } from "live/polling.js";
import { scoreOf } from "metrics.js";

const PAGE_ROWS = 50, MOST_COMPARED = 20, TYPING_MILLISECONDS = 200;
const STATES = ["queued", "running", "succeeded", "failed", "cancelled"];

const queryOf = (values) => String(new URLSearchParams(Object.entries(values).filter(([, value]) => value || value === 0)));

function midnight(date, daysLater = 0) {
  const local = new Date(`${date}T00:00`);
  local.setDate(local.getDate() + daysLater);
  return local.toJSON();
}

function Filters({ filters, onChange }) {
  const input = (name, attributes) => html`
    <input value=${filters[name] ?? ""} onInput=${(event) => onChange({ [name]: event.target.value })} ...${attributes} />`;
  return html`
    <div class="row filters" role="search">
      ${input("q", { type: "search", maxLength: 200, "aria-label": "Search", placeholder: "Name, owner, model, data, id or commit" })}
      <${Select} label="State" value=${filters.state ?? ""} options=${[["", "any state"], ...STATES.map((each) => [each, each])]} onChoose=${(state) => onChange({ state })} />
      ${input("owner", { maxLength: 100, size: 10, "aria-label": "Owner", placeholder: "Owner" })}
      <label>From ${input("from", { type: "date", max: "9999-12-30" })}</label>
      <label>To ${input("to", { type: "date", max: "9999-12-30" })}</label>
    </div>`;
}

function Studies({ studies, chosen, onToggle }) {
  const rows = studies.map((study) => {
    const score = scoreOf(study.plan), isChosen = chosen.includes(study.id);
    return [
      html`<input type="checkbox" aria-label="Compare ${study.name}" checked=${isChosen} disabled=${!isChosen && chosen.length >= MOST_COMPARED} onChange=${() => onToggle(study.id)} />`,
      html`<a href="#${study.id}">${study.name}</a>`,
      html`<${Badge} state=${study.state} />`,
      score.name,
      score.show((study.final ?? study.best)?.validation_score),
      score.show(study.final?.test_score),
      progressText(study),
      study.owner,
      duration(Math.round(study.cost.wall_seconds)),
      moment(study.created_at),
    ];
  });
  const headers = ["", "Name", "State", "Metric", "Validation", "Test", "Progress", "Owner", "Time", "Submitted"];
  return html`<div id="studies"><${Table} headers=${headers} rows=${rows} keys=${studies.map((study) => study.id)} /></div>`;
}

export function ListView({ query }) {
  const [filters, setFilters] = useState(() => Object.fromEntries(new URLSearchParams(query)));
  const [{ applied, cursors }, setPlace] = useState({ applied: filters, cursors: [] }), [chosen, setChosen] = useState([]);
  useEffect(() => {
    if (filters === applied) return;
    const timer = setTimeout(() => {
      history.replaceState(null, "", `#?${queryOf(filters)}`);
      setPlace({ applied: filters, cursors: [] });
    }, TYPING_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [filters]);
  const { q, state, owner, from, to } = applied;
  const polled = usePolled(`studies?${queryOf({ q, state, owner: owner?.trim(), since: from && midnight(from), before: to && midnight(to, 1), limit: PAGE_ROWS, cursor: cursors.at(-1) })}`);
  const page = polled.value, turn = (name, moved) => html`<button onClick=${() => setPlace({ applied, cursors: moved })}>${name}</button>`;
  const toggle = (id) => setChosen(chosen.includes(id) ? chosen.filter((each) => each !== id) : [...chosen, id]);
  const compare = () => (location.hash = `compare?${new URLSearchParams(chosen.map((id) => ["study", id]))}`);
  const nothing = queryOf(applied) ? "No study matches." : html`No studies yet. Queue one with <code>tithe submit study.yaml</code>, and it will appear here.`;
  return html`
    <div class="title">
      <h1>Studies</h1>
      <div class="actions">
        <button disabled=${chosen.length < 2} title="Tick two studies or more" onClick=${compare}>Compare${chosen.length > 0 && ` ${chosen.length}`}</button>
      </div>
    </div>
    <${Filters} filters=${filters} onChange=${(change) => setFilters({ ...filters, ...change })} />
    ${page && html`
      <section class="card">
        ${page.items.length ? html`<${Studies} studies=${page.items} chosen=${chosen} onToggle=${toggle} />` : html`<p>${nothing}</p>`}
        <div class="row">
          ${cursors.length > 0 && turn("Newer", cursors.slice(0, -1))}
          ${page.next != null && turn("Older", [...cursors.filter((each) => each !== page.next), page.next])}
        </div>
      </section>`}
    <${Trouble} ...${polled} />`;
}
