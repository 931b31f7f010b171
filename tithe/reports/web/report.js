// The self-contained report.

const report = JSON.parse(document.getElementById("data").textContent);
report.study.progress.expected_end = null;
document.body.append(
  el("header", {}, el("b", {}, "Tithe"), el("span", { class: "note" }, "Study report")),
  el("main", {}, headline(report.study, report.insights, []), el("div", { class: "cards" }, details(report.study, report.trials, report.insights))),
);
