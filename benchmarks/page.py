"""How long a study's page takes to open and to sort, and its browser's work to follow it, as it grows."""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.common import hardware, print_table
from tests.web import Site, add_trials, headless_browser, sign_in
from tithe.settings import Home, Settings
from tithe.store.schema import connect, migrate


def measure(browser, site, count):
    """Seconds to open; and the seconds of the page's main thread to open, to sort and to add one trial."""
    loop = (bench := site.study()).launch()
    loop.record(job := loop.next_job(), bench.work(job))
    add_trials(bench, count)
    with closing(browser.new_page()) as page:
        sign_in(page, site.url)
        (debugger := page.context.new_cdp_session(page)).send(
            "Performance.enable", {"timeDomain": "threadTicks"}
        )

        def busy_until(text):
            page.get_by_text(text).first.wait_for(timeout=120_000)
            metrics = debugger.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

        before, began = busy_until("Submitted"), time.monotonic()
        page.evaluate("id => location.hash = id", bench.id)
        opening, seconds = busy_until("since the first trial") - before, time.monotonic() - began
        before = busy_until("Where the time went")
        page.get_by_role("button", name="Validation loss").click()
        sorted_at = busy_until("Validation loss ▴")
        add_trials(bench, count + 1)
        return seconds, opening, sorted_at - before, busy_until(f"1 to 25 of {count + 1}") - sorted_at


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="+", default=[100, 1000, 10_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, headless_browser() as browser:
        (home := Home(Path(folder) / "home")).create()
        migrate(engine := connect(Settings(home=home.root)))
        with closing(Site(engine, home)) as site:
            rows = [
                [count, *(f"{each:.2f} s" for each in measure(browser, site, count))]
                for count in arguments.trials
            ]
    print(hardware("cpu"))
    print_table(["Trials", "Opens in", "Browser's work to open", "To sort", "For a new trial"], rows)


if __name__ == "__main__":
    main()
