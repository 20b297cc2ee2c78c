"""A real run's report in Firefox. The test's outputs get a picture of it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from selenium import webdriver

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script>'


@pytest.fixture(scope="module")
def browser():
    options = webdriver.FirefoxOptions()
    options.binary_location = str(Path(shutil.which("firefox")).with_name("FirefoxApp") / "firefox")
    options.add_argument("--headless")
    # A closed port on this machine, so that nothing can leave it.
    for name, value in {
        "type": 1,
        "http": "127.0.0.1",
        "ssl": "127.0.0.1",
        "http_port": 9,
        "ssl_port": 9,
    }.items():
        options.set_preference(f"network.proxy.{name}", value)
    libraries = {"LD_LIBRARY_PATH": str(Path(shutil.which("firefox")).parents[1] / "lib")}
    service = webdriver.FirefoxService(shutil.which("geckodriver"), env={**os.environ, **libraries})
    with webdriver.Firefox(options, service) as driver:
        yield driver


def show(browser, folder, *flags):
    subprocess.run(
        [Path("apps/nhnet/trainer").absolute(), "--mode=train_and_eval", *flags],
        cwd=folder,
        check=True,
    )
    browser.set_window_size(1200, 1180)
    browser.get(next(folder.rglob("report.html")).as_uri())


def test_the_demos_report_draws_everything_at_any_width(browser, tmp_path):
    show(browser, tmp_path, "--eval_interval=100")
    drawn = browser.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(drawn) > 3 and all(drawn)
    votes = browser.execute_script(
        "return [...document.querySelector('article').querySelectorAll('meter')].map(m => m.value)"
    )
    assert sum(votes) == pytest.approx(1, abs=0.02)
    browser.save_screenshot(f"{os.environ['TEST_UNDECLARED_OUTPUTS_DIR']}/report.png")
    browser.set_window_size(500, 900)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_users_text_stays_text(browser, tmp_path):
    (tmp_path / "data.jsonl").write_text(json.dumps({"title": MARKUP, "articles": [MARKUP]}))
    data = ("--train_data=data.jsonl", "--eval_data=data.jsonl")
    show(browser, tmp_path, *data, "--preset=demo", "--train_steps=2", "--model_dir=<b>run")
    text = browser.execute_script("return document.body.innerText")
    assert browser.title == "nhnet run" and "<b>run" in text and "onerror" in text
    assert not browser.execute_script(
        "return document.querySelectorAll('script, [onerror]').length"
    )
