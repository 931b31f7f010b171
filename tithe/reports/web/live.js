// The controller's page. The token goes in a header and never in a cookie, so no other site can send it.

const POLL_MILLISECONDS = 1500, LIST_ROWS = 50;
const main = el("main"), notice = el("div", { class: "alert", role: "alert", hidden: "" });
const signOut = el("button", { onclick: () => forgetToken() }, "Sign out");
let view = 0; // counts the views opened, so that a late answer cannot draw over a newer one

function tell(message) {
  notice.textContent = message;
  notice.hidden = !message;
}

function forgetToken(message = "") {
  sessionStorage.removeItem("token");
  route();
  tell(message);
}

async function call(path, options = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const response = await fetch(`v1/studies${path}`, { ...options, headers }).catch(() => {
    throw new Error("The controller does not answer. Trying again.");
  });
  if (response.status === 401) forgetToken("That token was refused.");
  if (response.ok) return response;
  const { detail = response.statusText } = await response.json().catch(() => ({}));
  throw new Error(Array.isArray(detail) ? detail.map((each) => `${each.path} ${each.message}`).join("; ") : detail);
}

const read = async (path) => (await call(path)).json();

async function poll(refresh) {
  const own = view, current = () => own === view;
  for (let failed = false; current(); await new Promise((wake) => setTimeout(wake, POLL_MILLISECONDS))) {
    try {
      await refresh(current);
      if (failed) tell("");
      failed = false;
    } catch (error) {
      if (current()) tell(error.message);
      failed = true;
    }
  }
}

// Redrawing what has not changed would drop the user's selection and focus.
function showIfChanged(holder, key, draw) {
  if (holder.drawnFor !== (holder.drawnFor = JSON.stringify(key))) show(holder, draw());
}

function signInView() {
  const input = el("input", { type: "password", id: "token", required: "", pattern: "\\s*[ -~]+\\s*", autocomplete: "current-password" });
  const submit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", input.value.trim());
    route();
  };
  show(main, el("form", { class: "card sign-in", onsubmit: submit },
    el("h1", {}, "Sign in"), el("label", { for: "token" }, "Token"), input, el("button", { class: "primary" }, "Sign in"),
    el("p", { class: "note" }, "It is in ", el("code", {}, "~/.tithe/token"), " on the controller's machine, unless ", el("code", {}, "TITHE_TOKEN"), " was set.")));
  input.focus();
}

function listView() {
  const list = el("div"), cursors = [""];
  show(main, el("h1", {}, "Studies"), list);
  const row = (study) => [
    el("a", { href: `#${study.id}` }, study.name), badge(study.state), progressText(study),
    objectiveOf(study).show(study.best?.validation_score), objectiveOf(study).show(study.final?.test_score),
    duration(Math.round(study.cost.wall_seconds)), new Date(study.created_at).toLocaleString(),
  ];
  async function refresh(current) {
    const page = await read(`?limit=${LIST_ROWS}${cursors.at(-1)}`);
    const turn = (name, move) => el("button", { onclick: () => (move(), refresh(current)) }, name);
    if (current()) showIfChanged(list, page, () => el("section", { class: "card" },
      page.items.length
        ? table(["Name", "State", "Progress", "Best", "Test", "Time", "Submitted"], page.items.map(row))
        : el("p", {}, "No studies yet. Queue one with ", el("code", {}, "tithe submit study.yaml"), ", and it will appear here."),
      cursors.length > 1 && turn("Newer", () => cursors.pop()),
      page.next != null && turn("Older", () => cursors.push(`&cursor=${page.next}`))));
  }
  poll(refresh);
}

function actionsFor(study) {
  const button = (name, action) => el("button", { onclick: () => action().then(() => tell(""), (error) => tell(error.message)) }, name);
  const post = (verb, body) => call(`/${study.id}/${verb}`, { method: "POST", body: JSON.stringify(body) });
  const download = (name, path, suffix) => button(name, async () => {
    const href = URL.createObjectURL(await (await call(`/${study.id}/${path}`)).blob());
    el("a", { href, download: `${study.id}.${suffix}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
  const extend = async () => {
    const trials = prompt("How many more configurations?", "10");
    if (trials) await post("resume", { trials });
  };
  return [
    isActive(study) && button("Cancel", () => post("cancel")),
    ["cancelled", "failed"].includes(study.state) && button("Resume", () => post("resume")),
    study.state === "succeeded" && study.resumption && button("Finish the extension", () => post("resume")),
    study.state === "succeeded" && button("Extend", extend),
    study.best && download(study.final ? "Download model" : "Download result", `export?model=${!!study.final}`, "zip"),
    study.best && download("Report", "report", "html"),
    study.state !== "queued" && download("Log", "logs", "log"),
    isActive(study) && study.dashboard && el("a", { href: study.dashboard, target: "_blank", rel: "noreferrer" }, "Ray dashboard"),
  ];
}

function studyView(id) {
  const top = el("div"), actions = el("div"), cards = el("div", { class: "cards" }), path = `/${encodeURIComponent(id)}`;
  let trials = [], insights = { importance: {}, finalists: [], classes: [] }, readAt = "";
  Object.assign(tableState, { column: "Trial", descending: false, rows: PAGE_ROWS, open: new Set() });
  show(main, el("a", { href: "#" }, "← All studies"), top, cards);
  poll(async (current) => {
    const study = await read(path), news = [study.state, study.progress.trials_done, study.progress.configurations, study.progress.phase].join();
    const drawTop = () => {
      showIfChanged(actions, [study.state, !study.resumption, study.dashboard, !study.best, !study.final], () => actionsFor(study));
      showIfChanged(top, [study, insights.saving], () => headline(study, insights, actions));
      document.title = `${study.name} · Tithe`;
    };
    if (current()) drawTop();
    if (news === readAt) return;
    // A trial that has succeeded never changes, so reading starts at the first that has not.
    const open = trials.findIndex((trial) => trial.state !== "succeeded");
    const known = trials.slice(0, open < 0 ? undefined : open);
    for (let cursor = known.length; cursor != null; ) {
      const page = await read(`${path}/trials?limit=1000&cursor=${cursor}`);
      known.push(...page.items);
      cursor = page.next;
    }
    if (current() && !trials.length) show(cards, details(study, known, insights)); // insights take a moment
    [trials, insights, readAt] = [known, await read(`${path}/insights`), news];
    if (!current()) return;
    drawTop();
    show(cards, details(study, trials, insights));
  });
}

function route() {
  view += 1;
  tell("");
  document.title = "Tithe";
  signOut.hidden = !sessionStorage.getItem("token");
  if (signOut.hidden) signInView();
  else if (location.hash.length > 1) studyView(location.hash.slice(1));
  else listView();
}

document.body.append(el("header", {}, el("a", { href: "#" }, el("b", {}, "Tithe")), signOut), notice, main);
addEventListener("hashchange", route);
route();
