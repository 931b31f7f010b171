// One study's view, live or in a report.

const isActive = (study) => ["queued", "running"].includes(study.state);

function progressText({ state, status, progress, data, resumption }) {
  if (state === "succeeded" && resumption) return `Succeeded, ${status}`;
  if (status || state === "queued") return status ?? "Waiting to start";
  if (state === "running" && progress.phase === "starting") return data ? "Starting workers" : "Preparing the code and data";
  const parts = [`${progress.trials_done} of ${progress.trials_planned} trials`];
  if (progress.trials_failed) parts.push(`${progress.trials_failed} failed`);
  if (progress.expected_end) {
    const seconds = Math.round((Date.parse(progress.expected_end) - Date.now()) / 1000);
    parts.push(seconds > 0 ? `about ${duration(seconds)} left` : "finishing");
  }
  return progress.trials_planned ? parts.join(", ") : "No trials";
}

const tile = (name, value, note) => el("div", { class: "tile" }, el("span", {}, name), el("b", {}, value), el("span", {}, note));

function headline(study, insights, actions) {
  const { plan, progress, best, final, cost } = study, objective = objectiveOf(study);
  const subset = plan.subset.selector === "full" ? "all the data" : `${plan.subset.selector} ${number(100 * plan.subset.fraction)}% subsets`;
  return [
    el("div", { class: "title" }, el("h1", {}, study.name), badge(study.state), el("div", { class: "actions" }, actions)),
    study.warning && !isActive(study) && el("div", { class: "alert", role: "alert", id: "warning" }, `Take care: ${study.warning}.`),
    el("p", { class: "note" }, `${plan.search.algorithm} over ${plan.train ?? plan.model ?? plan.search.space}${plan.data ? ` on ${plan.data.source}` : ""}, with ${subset} · ${study.id}`),
    study.error && el("div", { class: "alert", role: "alert" }, errorDetails("study", study.error)),
    el("div", { class: "tiles" },
      el("div", { class: "tile" }, el("span", {}, study.state === "running" ? `Progress: ${progress.phase}` : "Progress"),
        el("progress", { max: progress.trials_planned || 1, value: progress.trials_done }), el("span", { id: "progress" }, progressText(study))),
      tile(`Best search ${objective.name}`, objective.show(best?.validation_score), best ? `validation, trial ${best.trial}` : isActive(study) ? "no result yet" : "no result"),
      plan.final.top !== 0 && plan.train && tile(`Model's ${objective.name}`, objective.show(final?.validation_score),
        final ? `trial ${final.trial}` : isActive(study) ? "after the final training" : "no model was kept"),
      plan.final.top !== 0 && !plan.train && tile(`Model's test ${objective.name}`, objective.show(final?.test_score),
        final ? `validation ${objective.show(final.validation_score)}, trial ${final.trial}` : isActive(study) ? "after the final training" : "no model was kept"),
      study.baseline != null && tile("Baseline", objective.show(final?.test_baseline ?? study.baseline),
        final?.test_baseline == null ? "a constant guess, on validation" : `a constant guess; validation ${objective.show(study.baseline)}`),
      tile("Running time", duration(Math.round(cost.wall_seconds)), `search ${duration(cost.search_seconds)}, final ${duration(cost.final_seconds)}`),
      cost.trainings && tile("Cost", `${cost.trainings.toFixed(1)} trainings`, "the search's work and the final training's"),
      insights.saving && tile("Estimated saving", `${insights.saving.search.toFixed(1)}× in search`, `${insights.saving.study.toFixed(1)}× in all, against full data`)),
    ...(study.data?.notes ?? []).map((note) => el("p", { class: "note" }, `${note}.`)),
  ];
}

function winnerCard(study, trials, objective) {
  const winner = study.final ?? study.best;
  if (!winner) return null;
  const varied = variedNames(trials), names = varied.length ? varied : Object.keys(dotted(winner.config)).filter((name) => name !== "architecture");
  const row = (name, each) => [name, objective.show(each.validation_score), `${each.epochs} (${each.phase})`, el("code", {}, settings(dotted(each.config), names))];
  const rows = [row(study.final ? "Winner" : "Best so far", winner), ...study.starts.map((each) => row("Yours", each))];
  return card("Configuration", null, table(["", "Validation", "Epochs", "Settings"], rows), true);
}

function timeCard(time) {
  const names = { training: "Training", selection: "Selection", validation: "Validation", other: "Set-up, checkpoints", waiting: "Start-up, waiting" };
  const total = time && Object.keys(names).reduce((sum, key) => sum + time[key], 0);
  return time && card("Where the time went", `Added up over ${time.workers} worker${time.workers > 1 ? "s" : ""}.`,
    bars(Object.entries(names).map(([key, name]) => [name, time[key], `${duration(time[key])} · ${Math.round((100 * time[key]) / total)}%`])));
}

function finalistCard(finalists, study, objective) {
  const most = Math.max(...finalists.map((each) => each.final_epochs));
  const epochs = (each) => `${each.final_epochs}${each.final_epochs < most && !isActive(study) ? ", stopped" : ""}`;
  const rows = finalists.map((each) =>
    [each.config_id, `#${each.search_rank}  ${objective.show(each.search_score)}`, `#${each.final_rank}  ${objective.show(each.final_score)}`, epochs(each)]);
  return rows.length > 1 && card("Did the search's ranking hold?", "The finalists' validation scores. One that was stopped had fewer epochs.",
    table(["Config id", "In the search", "On all the data", "Epochs"], rows));
}

function classCard(classes) {
  const shown = classes.length > 10 ? [...classes.slice(0, 5), ...classes.slice(-5)] : classes;
  const note = `A class's share of the subsets, over its share of the data.${shown === classes ? "" : " The five at each end."}`;
  return card("Classes that the selector favours", note, bars(shown.map((each) => [each.name, each.of_subsets / each.of_data, `${(each.of_subsets / each.of_data).toFixed(2)}×`])));
}

function details(study, stored, insights) {
  const trials = stored.map((trial) => ({ ...trial, config: dotted(trial.config) }));
  const objective = objectiveOf(study), starts = startTimes(trials), architecture = architectureCards(study, trials);
  const scored = trials.filter((trial) => trial.state === "succeeded"), searched = scored.filter((trial) => trial.phase === "search");
  return [
    architecture?.best,
    winnerCard(study, trials, objective),
    card("Best score against time", `Validation ${objective.name}. The worst trials are drawn at the edge.`, historyChart(scored, starts, objective)),
    card("Learning curves by rung", "Each line is one configuration, for as long as it was promoted.", rungChart(searched, objective, study.best?.trial)),
    card("What matters", "Each parameter's share of what a random forest explains of the scores.",
      bars(Object.entries(insights.importance).slice(0, 12).map(([name, share]) => [name, share, `${Math.round(100 * share)}%`]))),
    timeCard(insights.time),
    finalistCard(insights.finalists, study, objective),
    classCard(insights.classes),
    architecture?.scores,
    card("Parallel coordinates", "Each line is a configuration at its last rung. The best are dark.", parallelChart(searched, objective, study.plan.search.space, insights.importance), true),
    card("Workers", "Each row is a process, and each bar a trial.", timelineChart(trials, starts, objective), true),
    card("Trials", "Click a heading to sort.", trialTable(trials, objective), true),
  ];
}

function show(holder, ...children) {
  const scrolled = [...holder.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
  holder.replaceChildren(...el("div", {}, children).childNodes);
  holder.querySelectorAll(".scroll").forEach((each, index) => (each.scrollLeft = scrolled[index] ?? 0));
}
