// The table of trials, a page at a time.

import { ascending, html, useMemo, useState } from "vendor/libraries.js";
import { Badge, Card, Select, Table, TrialLink, Value } from "elements.js";
import { ABSENT, duration, number, percent, shorten } from "format.js";
import { distinct, identity } from "trials.js";

const PAGE_ROWS = 25;

export function placement({ pack, worker }) {
  return [pack > 1 && `1 of ${pack} on its GPU`, worker?.ranks > 1 && `${worker.ranks} processes`].filter(Boolean).join(", ");
}

// A column sorts by its `value`, upwards at first unless its `sign` is 1. Its `id` is unique, as its name may not be.
function columnsOf({ trials, varied, score, further, configNumbers }, onOpen) {
  const column = (name, value, show = (each) => each, more = {}) => ({ id: name, name, value, show, ...more });
  const ifAny = (made) => (trials.some(made.value) ? [made] : []);
  const epochs = (each, { fraction }) => number(each) + (fraction && fraction < 1 ? ` on ${percent(fraction)}` : "");
  const error = (text, trial) => text && html`<button class="link ${trial.state}" onClick=${() => onOpen(trial.number)}>${shorten(text.split("\n")[0], 70)}</button>`;
  return [
    column("Trial", (trial) => trial.number, (each) => html`<${TrialLink} number=${each} onOpen=${onOpen} />`),
    column(`Validation ${score.name}`, (trial) => trial.validation_score, score.show, { sign: score.sign }),
    column("Phase", (trial) => (trial.corrected_for ? `${trial.phase}, corrected` : trial.phase)),
    column("State", (trial) => trial.state, (state) => html`<${Badge} state=${state} />`),
    column("Config", (trial) => configNumbers.get(trial.config_id)),
    column("Epochs", (trial) => (trial.state === "refused" ? null : trial.epochs), (each, trial) => (each == null ? ABSENT : epochs(each, trial))),
    ...further.map(({ key, name, show }) => column(name, (trial) => trial.metrics[key], show, { id: `metric ${key}` })),
    column("Time", (trial) => (trial.started_at ? trial.seconds : null), (each) => (each == null ? ABSENT : duration(each))),
    ...ifAny(column("Ran as", placement)),
    ...varied.map((name) =>
      column(name, (trial) => identity(trial.settings.get(name)), (_, trial) => html`<${Value} value=${trial.settings.get(name)} />`, { id: `setting ${name}` })),
    ...ifAny(column("Reason", (trial) => trial.error, error)),
  ];
}

function sorted(trials, { value }, descending) {
  const order = (a, b) => (a == null) - (b == null) || (descending ? -1 : 1) * (ascending(typeof a, typeof b) || ascending(a, b) || 0);
  return trials.toSorted((a, b) => order(value(a), value(b)));
}

export function TrialTable({ results, onOpen }) {
  const [sort, setSort] = useState({ id: "Trial", descending: false }), [wanted, setWanted] = useState(""), [asked, setPage] = useState(0);
  const columns = useMemo(() => columnsOf(results, onOpen), [results]), by = columns.find(({ id }) => id === sort.id) ?? columns[0];
  const listed = useMemo(
    () => sorted(results.trials.filter((trial) => ["", trial.state, trial.phase].includes(wanted)), by, sort.descending),
    [results, sort, wanted],
  );
  if (!results.trials.length) return null;
  const pages = Math.ceil(listed.length / PAGE_ROWS), page = Math.max(Math.min(asked, pages - 1), 0);
  const shown = listed.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS);
  const headers = columns.map((column) => {
    const choose = () => (setSort({ id: column.id, descending: column === by ? !sort.descending : column.sign === 1 }), setPage(0));
    return html`<button class="sort" onClick=${choose}>${column.name}${column === by && (sort.descending ? "\u00a0▾" : "\u00a0▴")}</button>`;
  });
  const kinds = distinct([...results.trials.map((trial) => trial.phase), ...results.trials.map((trial) => trial.state), wanted]).filter(Boolean);
  const controls = html`
    <${Select} label="Show" value=${wanted} options=${[["", "all trials"], ...kinds.map((each) => [each, each])]} onChoose=${(each) => (setWanted(each), setPage(0))} />`;
  const turn = (name, to) => html`<button disabled=${to === page || to < 0 || to >= pages} onClick=${() => setPage(to)}>${name}</button>`;
  return html`
    <${Card} title="Trials" note="Click a heading to sort, or a trial's number for its curve, exact settings and traceback." controls=${controls} wide>
      <div id="trials">
        <${Table} headers=${headers} keys=${shown.map((trial) => trial.number)} rows=${shown.map((trial) => columns.map(({ value, show }) => show(value(trial), trial)))} />
      </div>
      ${pages > 1 && html`
        <div class="row">
          ${turn("First", 0)}${turn("Previous", page - 1)}${turn("Next", page + 1)}${turn("Last", pages - 1)}
          <span class="note">${page * PAGE_ROWS + 1} to ${page * PAGE_ROWS + shown.length} of ${listed.length}</span>
        </div>`}
    <//>`;
}
