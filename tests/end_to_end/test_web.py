"""The web page and the report, in headless Chromium."""

import shutil
import zipfile
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.bench import Bench
from tests.specs import spec_of
from tithe.reports.export import report

MARKUP = "</script><img src=x onerror=alert(1)><b id=injected>"

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])


@contextmanager
def quiet_page(browser, origin, **options):
    """On leaving, it has logged no error, asked nothing of another host, and read no text as markup."""
    page, complaints = browser.new_context(**options).new_page(), []
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on(
        "request",
        lambda request: (
            request.url.removeprefix("blob:").startswith(origin) or complaints.append(request.url)
        ),
    )
    yield page
    assert (complaints, page.locator("img, #injected").count()) == ([], 0)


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
        page.goto(service.url)
        page.get_by_label("Token").fill(service.token)
        page.keyboard.press("Enter")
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
        expect(page.locator("#trials summary").first).to_have_text(f"ValueError: {MARKUP}")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download model").click()
        zipfile.ZipFile(download.value.path()).extract("report.html", tmp_path)
        assert page.context.cookies() == []

    with quiet_page(browser, "file:", offline=True) as page:
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator("h1")).to_have_text(MARKUP)
        page.get_by_role("button", name="Validation accuracy").click()
        shown = page.locator("#trials tbody td:nth-child(6)").all_inner_texts()
        scores = sorted(
            (trial.validation_score or 0 for trial in service.client.trials(study_id)), reverse=True
        )
        assert [float(text[:-1] or 0) for text in shown] == pytest.approx(
            [100 * each for each in scores], abs=0.01
        )


def test_a_wrong_token_is_asked_for_again(service, browser):
    page = browser.new_page()
    page.goto(service.url)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That token was refused.")
    expect(page.get_by_label("Token")).to_be_visible()


def test_an_architecture_search_shows_its_cell_and_scores(browser, engine, home, tmp_path):
    search = {"algorithm": "darts-pt", "repeats": 1, "epochs": 1, "tune_epochs": 0, "channels": 2}
    study, trials = Bench(engine, home, model=None, search=search, final={"top": 0}).finish()
    (tmp_path / "report.html").write_text(report(study, trials))
    with quiet_page(browser, "file:", offline=True) as page:
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator("path.edge")).to_have_count(6 - study.best.architecture.count("none"))
        expect(page.locator(".weight")).to_have_count(6 * 5)
