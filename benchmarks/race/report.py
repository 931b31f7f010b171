"""The race's tables and its plot."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from benchmarks.common import print_table
from benchmarks.race.setup import CORES

TITLES = {"fashion-mnist": "Fashion-MNIST", "cifar10": "CIFAR-10"}
COLOURS = {"Tithe": "#d1495b", "Optuna": "#00798c", "Ray Tune": "#7a6c00"}
MARKERS = {"": "o", "random": "D", "full": "s", "a tenth": "^"}


def column(entries, key):
    return np.array([entry[key] for entry in entries])


def print_standings(data, entries):
    """`entries` holds each entrant's results, in the order of their seeds."""
    seconds = {name: column(own, "seconds").mean() for name, own in entries.items()}
    ours, rows = seconds.get("Tithe", np.nan), []
    for name, own in entries.items():
        tests = 100 * column(own, "test")
        by_seed = ", ".join(f"{each:.2f}" for each in tests)
        epochs = f"{column(own, 'search_epochs').mean():.0f}"
        rows.append(
            [
                name,
                epochs,
                f"{seconds[name]:.0f} s",
                f"{seconds[name] / ours:.1f}x",
                f"{tests.mean():.2f}",
                by_seed,
            ]
        )
    print_table([TITLES[data], "Search epochs", "Time", "Over Tithe's", "Test accuracy", "By seed"], rows)


def print_gains(data, entries):
    """Three factors whose product is the whole gain over a peer's full run."""
    peers = [name for name in ("Optuna", "Ray Tune") if name in entries]
    if not (peers and {"Tithe", "Tithe, full"} <= entries.keys()):
        return
    seconds, epochs = (
        {name: column(own, key).mean() for name, own in entries.items()}
        for key in ("seconds", "search_epochs")
    )
    subsets, rows = seconds["Tithe, full"] / seconds["Tithe"], []
    for peer in peers:
        whole, brackets = seconds[peer] / seconds["Tithe"], epochs[peer] / epochs["Tithe, full"]
        rows.append(
            [peer, *(f"{each:.1f}x" for each in (brackets, whole / brackets / subsets, subsets, whole))]
        )
    print_table([TITLES[data], "Fewer epochs", "The loop, less all overheads", "Subsets", "In all"], rows)


def print_profile(data, entries):
    rows = []
    for name, own in entries.items():
        if "cost" in own[0]:
            cost = {key: np.mean([entry["cost"][key] for entry in own]) for key in own[0]["cost"]}
            rest = column(own, "seconds").mean() - cost["search_seconds"] - cost["final_seconds"]
            parts = (f"{each:.0f} s" for each in (rest, cost["search_seconds"], cost["final_seconds"]))
            busy = cost["worker_seconds"] / (CORES * cost["search_seconds"])
            rows.append(
                [name, *parts, f"{cost['selection_seconds'] / cost['worker_seconds']:.0%}", f"{busy:.0%}"]
            )
    print_table([TITLES[data], "Start and end", "Search", "Final", "Selection's share", "Workers busy"], rows)


def plot(entries_by_data, path):
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    panels = figure.subplots(1, len(entries_by_data), squeeze=False)[0]
    for axes, (data, entries) in zip(panels, entries_by_data.items(), strict=True):
        for name, own in entries.items():
            tool, *variant = name.split(", ")
            style = {"color": COLOURS[tool], "marker": MARKERS["".join(variant[-1:])], "linestyle": ""}
            seconds, tests = column(own, "seconds"), 100 * column(own, "test")
            axes.plot(seconds, tests, markersize=4, alpha=0.35, **style)
            axes.plot(seconds.mean(), tests.mean(), markersize=10, label=name, **style)
        axes.set(
            title=TITLES[data], xscale="log", xlabel="Seconds, from start to exit", ylabel="Test accuracy, %"
        )
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        axes.grid(alpha=0.25)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)
