"""The race's tables and its plot."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter
from scipy import stats

from benchmarks.common import print_table
from benchmarks.race.entrants import FULL, PEERS, STUDIES
from benchmarks.race.tasks import TASKS

OURS, RECIPE = "Tithe", "Tithe, the recipe"
COLOURS = {"Tithe": "#d1495b", "Optuna": "#00798c", "Ray Tune": "#7a6c00"}
MARKERS = {"": "o", "3x": "s", "10x": "D", "a tenth": "^", "a thirtieth": "v", "GP": "P", "the recipe": "h"}
BASELINE_MARKERS = {"No search": "X", "One epoch": "*"}
UNITS = {
    "accuracy": ("Test error, %", 100, ".2f"),
    "rmse": ("Test RMSE", 1, ",.0f"),
    "loss": ("Test loss", 1, ".3f"),
}


def frame_of(results):
    """Times are scaled to the machine's mean pace on their task."""
    frame = pd.DataFrame(results)
    frame["seconds"] *= frame.groupby("task")["pace"].transform("mean") / frame["pace"]
    return frame


def entrants_in(frame):
    return [name for name in (*STUDIES, *PEERS) if name in set(frame["entrant"])]


def paired_ratio(frame, name, ours, column):
    """An entrant's over Tithe's: the geometric mean over tasks, with its 95% interval over the seeds."""
    table = frame.pivot(index=["task", "seed"], columns="entrant", values=column)
    logs = np.log(table[name] / table[ours]).dropna().groupby("task")
    variances, degrees = logs.var() / logs.count(), (logs.count() - 1).sum()
    margin = stats.t.ppf(0.975, degrees) * np.sqrt(variances.sum(skipna=False)) / logs.ngroups
    return np.exp(logs.mean().mean() + np.array([0, -margin, margin])), int(logs.count().sum())


def print_report(results):
    print_means(frame := frame_of(results))
    if OURS in entrants_in(frame):
        print_ratios(frame, OURS, entrants_in(frame)[1:])
        print_costs(pd.DataFrame(results))
    if RECIPE in entrants_in(frame):
        print_ratios(
            frame, RECIPE, [name for name in entrants_in(frame) if name in (FULL, f"{FULL}, the recipe")]
        )


def print_means(frame):
    tasks, rows = [name for name in TASKS if name in set(frame["task"])], []
    means = frame.groupby(["entrant", "task"])[["seconds", "error"]].mean()
    for name in entrants_in(frame):
        rows.append([name, frame[frame["entrant"] == name]["seed"].nunique()])
        for task in tasks:
            _, scale, form = UNITS[TASKS[task].objective]
            seconds, error = means.loc[name, task] if (name, task) in means.index else (0, 0)
            rows[-1].append(f"{scale * error:{form}} in {seconds:.0f} s" if seconds else "")
    print_table(["Entrant", "Seeds", *(TASKS[task].title for task in tasks)], rows)


def print_ratios(frame, ours, names):
    def shown(ratios, form):
        middle, low, high = map(form, ratios)
        return f"{middle} ({low} to {high})" if np.isfinite(ratios).all() else middle

    rows = []
    for name in names:
        (times, pairs), (errors, _) = (paired_ratio(frame, name, ours, each) for each in ("seconds", "error"))
        rows.append([name, pairs, shown(times, "{:.2f}x".format), shown(errors - 1, "{:+.1%}".format)])
    print_table([f"Against {ours}", "Pairs", "Time", "Error"], rows)


def print_costs(frame):
    """As they were measured, with no scaling."""
    ours = frame[frame["entrant"] == OURS]
    cost = (
        pd.DataFrame(list(ours["cost"]), ours["task"])
        .assign(whole=list(ours["seconds"]))
        .groupby("task")
        .mean()
    )
    cost["rest"] = cost["whole"] - cost["search_seconds"] - cost["final_seconds"]
    rows = [
        [
            TASKS[task].title,
            *(f"{each[key]:.0f} s" for key in ("rest", "search_seconds", "final_seconds")),
            f"{each['trainings']:.1f}",
        ]
        for task, each in cost.reindex(list(TASKS)).dropna().iterrows()
    ]
    print_table(["Tithe", "Start and end", "Search", "Final training", "`cost.trainings`"], rows)


def plot(results, path):
    frame = frame_of(results)
    tasks = [name for name in TASKS if name in set(frame["task"])]
    figure = Figure(figsize=(2.6 * len(tasks), 3.6), layout="constrained")
    handles = {}
    for axes, task in zip(figure.subplots(1, len(tasks), squeeze=False)[0], tasks, strict=True):
        label, scale, _ = UNITS[TASKS[task].objective]
        for name in entrants_in(own := frame[frame["task"] == task]):
            tool, _, variant = name.partition(", ")
            marker, runs = BASELINE_MARKERS.get(name) or MARKERS[variant], own[own["entrant"] == name]
            style = {"color": COLOURS.get(tool, "#666666"), "marker": marker, "linestyle": ""}
            seconds, errors = runs["seconds"], scale * runs["error"]
            axes.plot(seconds, errors, markersize=4, alpha=0.35, **style)
            handles[name] = axes.plot(seconds.mean(), errors.mean(), markersize=9, **style)[0]
        axes.set(title=TASKS[task].title, xscale="log", xlabel="Seconds, start to exit", ylabel=label)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        axes.grid(alpha=0.25)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=100)
