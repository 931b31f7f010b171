"""The web page and the report, in headless Chromium."""

import json
import re
import shutil
import time
import zipfile
from contextlib import closing, contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.specs import ROOT, spec_of
from tests.synthetic import patterns
from tests.web import BROWSER, TOKEN, Site, add_trials, descent_search, headless_browser, sign_in, tls_proxy
from tests.workers.studies import table
from tithe.records.provenance import Software
from tithe.records.trials import CORRECTED_IDS
from tithe.reports.export import report
from tithe.store.writer import StudyWriter

MARKUP = "</script><img src=x onerror=alert(1)><b id=injected>"
TINY = {"trials": 1, "max_epochs": 1}

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    if not BROWSER:
        pytest.skip("needs chromium")
    with headless_browser() as launched:
        yield launched


@pytest.fixture
def site(engine, home):
    with closing(Site(engine, home)) as serving:
        yield serving


@contextmanager
def quiet_page(browser, origin, refusals=False, **options):
    """On leaving, it has logged no error, asked nothing of another host, and read no text as markup."""
    with closing(browser.new_context(**options)) as context:
        page, complaints = context.new_page(), []

        def logged(message):
            if message.type == "error" and not (refusals and "Failed to load resource" in message.text):
                complaints.append(message.text)

        def asked(request):
            if not request.url.removeprefix("blob:").startswith((origin, "data:")):
                complaints.append(request.url)

        page.on("console", logged)
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("request", asked)
        yield page
        assert (complaints, page.locator("img:not([src^=data]), #injected").count()) == ([], 0)


@contextmanager
def study_page(browser, site, study_id, token=TOKEN, **options):
    with quiet_page(browser, site.url, **options) as page:
        sign_in(page, f"{site.url}/#{study_id}", token)
        yield page


@contextmanager
def report_page(browser, bench, **options):
    path = bench.folder / "report.html"
    path.write_text(report(bench.store.get(bench.id), bench.store.all_trials(bench.id)))
    with quiet_page(browser, "file:", offline=True, **options) as page:
        page.goto(path.as_uri())
        yield page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def run_one(bench, loop):
    loop.record(job := loop.next_job(), bench.work(job))


def test_sign_in_watch_cancel_resume_and_open_the_report_offline(service, browser, tmp_path):
    space = {
        "trouble": {"choices": ["none", "raise"]},
        MARKUP: {"choices": [MARKUP, "plain"]},
        "gate": str(tmp_path / "gate"),
    }
    space |= {"message": MARKUP}
    search = {
        "max_epochs": 2,
        "space": space,
        "start": [{"trouble": "none", MARKUP: "plain", "gate": str(tmp_path)}],
    }
    spec = spec_of(
        name=MARKUP, model="user_models:troubled", search=search, final={"top": 1}, resources={"parallel": 1}
    )
    with quiet_page(browser, service.url) as page:
        sign_in(page, service.url, service.token)
        study_id = service.client.submit(spec).id
        page.get_by_role("link", name=MARKUP).click()
        expect(page.locator("#progress")).to_contain_text("1 of 7 trials")
        expect(page.get_by_role("link", name="Ray dashboard")).to_have_attribute(
            "href", service.client.study(study_id).dashboard
        )
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator(".title .badge")).to_have_text("cancelled")
        (tmp_path / "gate").touch()
        page.get_by_role("button", name="Resume").click()
        expect(page.locator(".title .badge")).to_have_text("succeeded")
        expect(page.locator("#trials tbody tr")).to_have_count(7)
        expect(page.locator("#trials .link.failed").first).to_have_text(f"ValueError: {MARKUP}")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download model").click()
        zipfile.ZipFile(download.value.path()).extract("report.html", tmp_path)
        assert page.context.cookies() == []

    with quiet_page(browser, "file:", offline=True) as page:
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator("h1")).to_have_text(MARKUP)
        page.get_by_role("button", name="Validation accuracy").click()
        expect(page.get_by_role("button", name="Validation accuracy ▾")).to_be_visible()
        shown = page.locator("#trials tbody td:nth-child(2)").all_inner_texts()
        scores = sorted(
            (trial.validation_score or 0 for trial in service.client.trials(study_id)), reverse=True
        )
        assert [float(text[:-1] or 0) for text in shown] == pytest.approx(
            [100 * each for each in scores], abs=0.01
        )


def test_a_wrong_or_revoked_token_is_asked_for_again_and_roles_hide_what_they_may_not_do(site, browser):
    tokens = {
        name: site.client.add_user(name, role).token
        for name, role in [("ann", "member"), ("bob", "member"), ("vic", "viewer")]
    }
    bench = site.study(owner="ann")
    with study_page(browser, site, bench.id, "wrong", refusals=True) as page:
        expect(page.get_by_role("alert")).to_have_text("That token was refused.")
        for name, token in tokens.items():
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator("#user")).to_contain_text(name)
            expect(page.locator(".title .badge")).to_have_text("queued")
            assert button(page, "Cancel").count() == (name == "ann")
            site.client.remove_user(name)
            expect(page.get_by_role("alert")).to_have_text("That token was refused.")
            assert bench.id not in page.inner_text("main")


def test_a_click_the_focus_and_a_selection_outlast_updates_and_a_double_click_acts_once(site, browser):
    loop = (bench := site.study()).launch()
    with study_page(browser, site, bench.id) as page:
        button(page, "Cancel").focus()
        run_one(bench, loop)  # which adds buttons beside it
        expect(page.locator("#trials tbody tr")).to_have_count(1)
        expect(button(page, "Cancel")).to_be_focused()
        selected = (cell := page.locator("#trials td:nth-child(2)").first).inner_text()
        button(page, "Cancel").hover()
        page.mouse.down()
        cell.evaluate("cell => getSelection().selectAllChildren(cell)")
        run_one(bench, loop)
        expect(page.locator("#trials tbody tr")).to_have_count(2)
        assert page.evaluate("getSelection().toString().trim()") == selected
        page.mouse.up()
        expect(page.locator(".title .badge")).to_have_text("cancelled")

        posts = []
        page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
        button(page, "Resume").hover()
        page.mouse.down(), page.mouse.up()
        expect(page.locator(".title .badge")).to_have_text("queued")
        page.mouse.down(click_count=2), page.mouse.up(click_count=2)  # on Cancel, by now
        expect(page.locator("#progress")).to_have_text("Waiting to start")
        bench.finish()
        expect(page.locator(".title .badge")).to_have_text("succeeded")
        assert posts == [f"{site.url}/v1/studies/{bench.id}/resume"]


def test_it_says_that_an_action_failed_and_how_old_its_data_is(site, browser):
    bench = site.study()
    with study_page(browser, site, bench.id, refusals=True) as page:
        expect(card(page, "Provenance")).to_be_visible()
        site.close()
        button(page, "Cancel").click()
        expect(page.get_by_role("alert")).to_have_text("Cancel failed: the controller cannot be reached.")
        site.listen()
        expect(page.get_by_role("status")).to_have_text(re.compile(r"This is \d+ s old: .* slow to answer"))
        site.serve()
        expect(page.get_by_role("status")).to_have_count(0)
        assert (page.get_by_role("alert").count(), site.store.get(bench.id).state) == (1, "queued")


def test_a_study_that_ran_out_of_time_is_given_more_and_shows_its_new_progress(site, browser, monkeypatch):
    loop = (bench := site.study(limits={"time": "10m"})).launch(deadline=time.time() + 600)
    run_one(bench, loop)
    monkeypatch.setattr(loop, "_deadline", 0)
    assert "limits.time" in bench.finish(loop)[0].status
    with study_page(browser, site, bench.id) as page:
        button(page, "Extend").click()
        page.get_by_label("More configurations").fill("2")
        button(page, "Start").click()
        expect(page.locator("#progress")).to_have_text(
            "Waiting to start, with 2 more configurations and 10 min more"
        )
        assert page.locator("progress").evaluate("bar => bar.position") == 0
        study, trials = bench.finish()
        expect(page.locator("#trials tbody tr")).to_have_count(len(trials))
        assert (study.plan["limits"]["time"], study.progress.configurations) == (1200, 6)


def test_a_report_shows_curves_exact_and_unset_values_and_a_traceback_on_a_phone(site, browser):
    space = {
        "trouble": {"choices": ["none", "raise"]},
        "kind": {"choices": ["sgd", "adam"]},
        "momentum": {"choices": [0.9995, 0.99991234567], "when": {"kind": "sgd"}},
    }
    bench = site.study(search=descent_search(12, **space) | {"min_epochs": 1})
    study, trials = bench.finish()
    with report_page(browser, bench, viewport={"width": 360, "height": 700}) as page:
        expect(page.locator("#trials tbody tr")).to_have_count(len(trials))
        column = page.locator("#trials th").all_inner_texts().index("momentum") + 1
        shown = {None: "unset", 0.9995: "0.9995", 0.99991234567: "0.9999123"}
        expected = [shown[trial.config.get("momentum")] for trial in trials]
        assert (page.locator(f"#trials td:nth-child({column})").all_inner_texts(), len(set(expected))) == (
            expected,
            3,
        )
        expect(card(page, "Parallel coordinates").get_by_text("unset")).to_be_visible()

        button(page, f"Trial {study.best.trial}").first.click()
        assert json.loads(card(page, "Settings").locator("pre").inner_text()) == study.best.config
        (curve := card(page, "Learning curve")).get_by_label("Metric").select_option("rising")
        expect(curve.locator("circle")).to_have_count(3)
        curve.locator("circle").last.hover(force=True)
        expect(curve.locator("[aria-label=tip]")).to_contain_text("rising 2")
        button(page, "Close").click()

        page.locator("#trials .link.failed").first.click()
        expect(card(page, "Reason").locator("pre")).to_contain_text("in descent")
        assert card(page, "Reason").locator("pre").bounding_box()["width"] > 280
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_short_runs_are_charted_and_a_corrected_finalist_on_a_shared_gpu_is_plainly_numbered(site, browser):
    bench = site.study(search={"trials": 9, "max_epochs": 27, "space": descent_search()["space"]})
    study, trials = bench.finish()
    last, configurations = trials[-1], len({trial.config_id for trial in trials})
    corrected = last.updated(
        number=len(trials),
        phase="final",
        config_id=CORRECTED_IDS,
        corrected_for=0.2,
        pack=3,
        worker=last.worker.model_copy(update={"ranks": 2}),
    )
    (path := bench.folder / "report.html").write_text(report(study, [*trials, corrected]))
    with quiet_page(browser, "file:", offline=True) as page:
        page.goto(path.as_uri())
        cells = page.locator("#trials tbody tr").last.locator("td")
        expect(cells.nth(4)).to_have_text(str(configurations))
        assert {"final, corrected", "1 of 3 on its GPU, 2 processes"} <= set(cells.all_inner_texts())
        dots = card(page, "Scores by length of run").locator("circle")
        expect(dots).to_have_count(sum(trial.phase == "search" for trial in trials))
        dots.last.hover(force=True)
        expect(card(page, "Scores by length of run")).to_contain_text("Trial ")
        dots.last.click(force=True)
        expect(page.get_by_role("dialog")).to_contain_text("Learning curve")


def test_the_front_shows_refused_trials_and_trains_any_point(site, browser):
    search = {"algorithm": "hyperband", "trials": 4, "min_epochs": 1, "max_epochs": 1}
    space = {"hidden": {"choices": [4, 16, 64, 2048]}, "lr": 0.05}
    goals = {"objective": ["accuracy", "parameters"], "constraints": {"parameters": {"max": 50_000}}}
    bench = site.study(
        model="mlp", search=search | {"space": space}, subset={"fraction": 0.5}, final={"top": 0}, **goals
    )
    study, _ = bench.finish()
    with report_page(browser, bench) as page:
        expect(card(page, "Pareto front").locator(".command")).to_have_text(
            [f"tithe train {study.id} {point.trial}" for point in study.pareto]
        )
        assert (page.locator(".badge.refused").count(), page.locator(".badge.failed").count()) == (1, 0)
    with study_page(browser, site, bench.id) as page:
        button(page, "Train this one").last.dblclick()
        expect(page.locator("h1")).to_have_text(f"{study.name} trial {study.pareto[-1].trial}")
        assert len(list(site.client.studies())) == 2


def test_studies_are_found_and_compared_and_show_what_they_ran_on(site, browser, tmp_path):
    usual = {"model": "mlp", "data": table(tmp_path, "classification"), "final": {"top": 1}}
    for name, rate, version in [("slow", 1e-6, "1.0"), ("quick", 0.1, "2.0")]:
        loop = (
            bench := site.study(name=f"table {name}", search=TINY | {"space": {"lr": rate}}, **usual)
        ).launch()
        StudyWriter(site.engine, bench.id, 1).record_software(
            Software(commit="ab" * 20, packages={"torch": version})
        )
        bench.finish(loop)
    site.study(name="waiting", owner="ann")
    with study_page(browser, site, "") as page:
        expect(page.locator("#studies td:nth-child(4)")).to_have_text(["loss", "accuracy", "accuracy"])
        page.get_by_label("State").select_option("queued")
        expect(page.locator("#studies a")).to_have_text(["waiting"])
        page.get_by_label("Search").fill("TABLE")
        expect(page.get_by_text("No study matches.")).to_be_visible()
        page.get_by_label("State").select_option("")
        page.get_by_label("Compare table slow").check()
        page.get_by_label("Compare table quick").check()
        button(page, "Compare 2").click()
        expect(page.get_by_text("Test rows are the same")).to_be_visible()
        expect(page.locator("tr", has_text="search.space.lr").locator("td")).to_have_text(["1e-6", "0.1"])
        expect(page.locator("td:nth-child(3) .best")).to_contain_text(
            f"{site.store.get(bench.id).final.test_score:.2%}"
        )
        page.go_back()
        expect(page.locator("#studies a")).to_have_text(["table quick", "table slow"])
        page.get_by_role("link", name="table quick").click()
        expect(card(page, "Provenance")).to_contain_text(re.compile("abababababab.*torch 2.0"))


def test_suspected_labels_are_pictured_on_the_page_and_are_not_in_the_report(site, browser, tmp_path):
    images = patterns(400, 4)
    kept = (images.labels != 3) | (np.arange(400) % 20 == 0)
    np.savez(
        tmp_path / "images.npz", x=images.inputs[kept], y=np.where(np.arange(400) % 9, images.labels, 0)[kept]
    )
    bench = site.study(
        model="mlp", data=str(tmp_path / "images.npz"), search=TINY, final={"top": 1, "epochs": 6}
    )
    study, trials = bench.finish()
    first = site.client.labels(bench.id).suspects[0]
    with study_page(browser, site, bench.id) as page:
        expect(card(page, "Labels that may be wrong").locator("img").first).to_have_attribute(
            "src", first.picture
        )
        expect(card(page, "Rare or confused classes")).to_contain_text("rare")
    assert first.picture.partition(",")[2] not in report(study, trials)


def test_an_architecture_search_shows_its_cell_and_scores(site, browser):
    search = {"algorithm": "darts-pt", "repeats": 1, "epochs": 1, "tune_epochs": 0, "channels": 2}
    study, _ = (bench := site.study(model=None, search=search, final={"top": 0})).finish()
    with report_page(browser, bench) as page:
        expect(page.locator(".edges path")).to_have_count(6 - study.best.architecture.count("none"))
        expect(page.locator(".weight")).to_have_count(6 * 5)


def test_a_search_over_choices_shows_each_option(site, browser, tmp_path):
    network = {
        "model": "tests.workers.choice_nets:nested",
        "code": str(ROOT),
        "data": table(tmp_path, "classification"),
    }
    search = {"algorithm": "darts-pt", "epochs": 1, "repeats": 1}
    study, _ = (
        bench := site.study(search=search, subset={"fraction": 0.5}, final={"top": 0}, **network)
    ).finish()
    with report_page(browser, bench) as page:
        expect(card(page, "Best architecture").locator("b")).to_have_text(
            list(map(str, study.best.architecture.values()))
        )
        expect(card(page, "Projection")).to_be_visible()


def test_a_large_study_is_read_once_and_drawn_with_a_bounded_number_of_nodes(site, browser):
    loop = (bench := site.study(search=descent_search(9, trouble={"choices": ["none", "raise"]}))).launch()
    while len({trial.state for trial in site.store.all_trials(bench.id)}) < 2:
        run_one(bench, loop)
    add_trials(bench, 2500)
    with study_page(browser, site, bench.id) as page:
        expect(page.get_by_text("1 to 25 of 2500")).to_be_visible()
        with page.expect_request(re.compile("/trials"), timeout=120_000) as asked:
            button(page, "Last").click()
        assert asked.value.url.endswith("cursor=2500")
        expect(page.locator("#trials td").first).to_have_text("2475")
        assert 1000 < page.locator("svg *").count() < 3500


def test_it_works_behind_a_tls_proxy_under_a_path(site, browser, tmp_path):
    if not shutil.which("nginx"):
        pytest.skip("needs nginx")
    run_one(bench := site.study(name="proxied"), bench.launch())
    with (
        tls_proxy(tmp_path, site.url) as url,
        quiet_page(browser, url.partition("/team")[0], ignore_https_errors=True) as page,
    ):
        sign_in(page, url)
        page.get_by_role("link", name="proxied").click()
        button(page, "Cancel").click()
        expect(page.locator(".title .badge")).to_have_text("cancelled")
        with page.expect_download() as download:
            button(page, "Report").click()
        assert bench.id in download.value.path().read_text()
        headers = {"Authorization": f"Bearer {TOKEN}"}
        made = page.request.post(f"{url}v1/studies", data="{data: digits, model: mlp}", headers=headers)
        assert made.headers["location"] == f"{url}v1/studies/{made.json()['id']}"
