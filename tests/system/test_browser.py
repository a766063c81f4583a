"""The pages, in Chromium."""

import json
import os
import shutil

import pytest

from tests.support.data import AWKWARD_NAMES, ROOT, as_csv, awkward_loans
from tests.support.server import until

pytestmark = pytest.mark.system
QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("--headless", "--no-first-run", "--window-size=1300,1600", *QUIET.split()):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        driver.implicitly_wait(60)
        yield driver


def find(within, selector):
    return within.find_element("css selector", selector)


def open_operation(browser, operation_id):
    block = find(browser, f'.opblock[id$="-{operation_id}"]')
    find(block, ".opblock-summary-control").click()
    find(block, "button.execute")
    return block


def execute(block):
    find(block, "button.execute").click()
    answer = find(block, ".live-responses-table .response-col_description pre")
    return json.loads(answer.get_attribute("textContent"))


def retype(field, text):
    field.send_keys("\ue009a\ue000", text)  # Control-A first: React does not notice `clear`.
    until(lambda: field.get_attribute("value") == text)


def test_swagger_ui_goes_from_a_file_to_a_probability(browser, server):
    browser.get(server.url)
    find(browser, ".opblock-tag")
    tags = [
        tag.get_attribute("data-tag") for tag in browser.find_elements("class name", "opblock-tag")
    ]
    assert tags[:4] == ["Datasets", "Models", "Results", "Scoring"]

    upload = open_operation(browser, "upload_dataset")
    find(upload, "input[type=file]").send_keys(str(ROOT / "examples/loans.csv"))
    dataset = execute(upload)
    assert dataset["rows"] == 1000

    training = open_operation(browser, "train_model")
    retype(find(training, "textarea"), json.dumps({"dataset": dataset["id"], "target": "outcome"}))
    model = execute(training)
    assert (model["status"], model["dataset"]) == ("ready", dataset["id"])

    scoring = open_operation(browser, "predict_proba")
    retype(find(scoring, 'tr[data-param-name="model"] input'), model["id"])
    answer = until(lambda: execute(scoring))
    assert answer["model"] == model["id"]
    assert sum(answer["probabilities"][0]) == pytest.approx(1)


def test_the_report_shows_users_text_as_text_and_asks_for_nothing(browser, server):
    model = server.api.train(server.api.upload(as_csv(awkward_loans()))["id"])["id"]
    browser.get(f"{server.url}/v1/models/{model}/report")
    text = find(browser, "main").get_attribute("textContent")
    drawn = [
        label.get_attribute("textContent")
        for label in browser.find_elements("css selector", "svg text")
    ]
    assert all(name in text and name in drawn for name in AWKWARD_NAMES.values())
    assert len(browser.find_elements("css selector", "figure svg")) == 14
    assert browser.execute_script("return document.scripts.length") == 0
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
