// The table of trials. Its order, length and open errors outlast a refresh.

const PAGE_ROWS = 25;
const tableState = { column: "Trial", descending: false, rows: PAGE_ROWS, open: new Set() };

function errorDetails(key, error) {
  const [headline, ...rest] = error.split("\n");
  if (!rest.length) return el("span", { class: "error" }, headline);
  const remember = (event) => tableState.open[event.target.open ? "add" : "delete"](key);
  return el("details", { class: "error", open: tableState.open.has(key) && "", ontoggle: remember }, el("summary", {}, headline), el("pre", {}, rest.join("\n")));
}

function trialTable(trials, objective) {
  if (!trials.length) return null;
  const columns = [
    ["Trial", (trial) => trial.number],
    ["Phase", (trial) => trial.phase],
    ["State", (trial) => trial.state, badge],
    ["Config id", (trial) => trial.config_id],
    ["Epochs", (trial) => trial.epochs, (epochs, trial) => number(epochs) + (trial.fraction < 1 && trial.fraction ? ` on ${number(100 * trial.fraction)}%` : "")],
    [`Validation ${objective.name}`, (trial) => trial.validation_score, objective.show],
    ["Time", (trial) => trial.seconds, duration],
    ...variedNames(trials).map((name) => [`${name} `, (trial) => trial.config[name]]),
    ...(trials.some((trial) => trial.architecture) ? [["Architecture", (trial) => trial.architecture, (text) => el("code", {}, text)]] : []),
    ...(trials.some((trial) => trial.error) ? [["Error", (trial) => trial.error, (text, trial) => text && errorDetails(trial.number, text)]] : []),
  ];
  const holder = el("div", { id: "trials" });
  const change = (update) => () => {
    Object.assign(tableState, update);
    draw();
  };
  function draw() {
    const [, key] = columns.find(([name]) => name === tableState.column) ?? columns[0], sign = tableState.descending ? -1 : 1;
    const order = (a, b) => (a == null) - (b == null) || sign * (a < b ? -1 : Number(a > b));
    const shown = trials.toSorted((a, b) => order(key(a), key(b))).slice(0, tableState.rows);
    const headers = columns.map(([name]) => {
      const active = name === tableState.column, bestFirst = name.startsWith("Validation") && objective.higherIsBetter;
      const sort = change({ column: name, descending: active ? !tableState.descending : bestFirst });
      return el("button", { class: "sort", onclick: sort }, name, active && (tableState.descending ? " ▾" : " ▴"));
    });
    holder.replaceChildren(table(headers, shown.map((trial) => columns.map(([, value, show = number]) => show(value(trial), trial)))));
    if (shown.length < trials.length) {
      holder.append(el("button", { onclick: change({ rows: tableState.rows * 4 }) }, `Show more (${shown.length} of ${trials.length})`));
    }
  }
  draw();
  return holder;
}
