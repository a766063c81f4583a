"""Swagger UI, in Chromium."""

import json
import re

import pytest

from service.ml.algorithms import ALGORITHMS
from service.workflows.demo_data import EXAMPLE_ROW
from tests.support.data import ROOT
from tests.support.server import ok, until

pytestmark = pytest.mark.system
LOANS, FORM = ROOT / "examples/loans.csv", "multipart/form-data"


class Operation:
    """One operation's block, which is opened while it is in use."""

    def __init__(self, browser, operation_id):
        self.browser, self.selector = browser, f'.opblock[id$="-{operation_id}"]'

    def __enter__(self):
        self.find(".opblock-summary-control").click()
        self.find("button.execute")
        return self

    def __exit__(self, *_):
        self.find(".opblock-summary-control").click()

    def find(self, selector):
        return self.browser.find(f"{self.selector} {selector}")

    def choose(self, selector, value):
        self.find(f'{selector} option[value="{value}"]').click()

    def retype(self, selector, text):
        field = self.find(selector)
        field.send_keys("\ue009a\ue000", text)  # Control-A first: React does not notice `clear`.
        until(lambda: field.get_attribute("value") == text)

    def execute(self):
        """The answer's status, and its text."""
        for button in self.browser.all(f"{self.selector} button.btn-clear"):
            button.click()
        until(lambda: not self.browser.all(f"{self.selector} .live-responses-table"))
        self.find("button.execute").click()
        status = self.find(".live-responses-table tbody .response-col_status").text
        shown = self.browser.all(f"{self.selector} .live-responses-table .highlight-code pre")
        return int(status[:3]), shown[0].get_attribute("textContent") if shown else ""


@pytest.fixture
def swagger(browser, server):
    browser.open(f"{server.url}/docs")
    return lambda operation_id: Operation(browser, operation_id)


def test_it_goes_from_a_file_to_a_probability(browser, swagger):
    browser.find(".opblock-tag")
    tags = [tag.get_attribute("data-tag") for tag in browser.all(".opblock-tag")]
    assert tags[:4] == ["Datasets", "Models", "Results", "Scoring"]
    with swagger("upload_dataset") as upload:
        status, text = upload.execute()
        assert (status, "No file came" in text) == (422, True), text
        upload.find("input[type=file]").send_keys(str(LOANS))
        upload.retype('tr[data-param-name="name"] input', "대출/1")
        assert "must have only letters, digits" in upload.execute()[1]
        upload.retype('tr[data-param-name="name"] input', "대출 1")
        assert json.loads(upload.execute()[1])["rows"] == 1000
    with swagger("train_model") as training:
        training.retype("textarea", '{"dataset": "대출 1", "target": "outcome"}')
        model = json.loads(training.execute()[1])
        assert model["status"] == "ready"
    with swagger("get_row_schema") as schema:
        example = json.loads(schema.execute()[1])["examples"][0]
    with swagger("predict_proba") as scoring:
        scoring.retype('tr[data-param-name="model"] input', model["id"])
        scoring.retype("textarea", json.dumps(example))
        answer = json.loads(scoring.execute()[1])
    assert answer["model"] == model["id"]
    assert sum(answer["probabilities"][0]) == pytest.approx(1)


@pytest.mark.parametrize("kind", ["png", "svg"])
def test_a_plot_opens_as_a_picture(browser, swagger, kind):
    with swagger("get_plot") as plot:
        plot.choose('tr[data-param-name="format"] td > select', kind)
        assert plot.execute()[0] == 200
        picture = plot.find(".live-responses-table img")
        assert until(lambda: picture.get_property("naturalWidth")) > 400


def test_every_example_runs_in_each_content_type_with_a_key_that_outlives_a_reload(
    browser, start_server, tmp_path
):
    server = start_server("serve", "--demo", api_key="open sesame")
    browser.open(f"{server.url}/docs")
    browser.find("button.authorize").click()
    browser.find(".auth-container input").send_keys("open sesame")
    browser.find(".auth-btn-wrapper button.authorize").click()
    browser.open(f"{server.url}/docs")

    (outcomes := tmp_path / "outcomes.csv").write_text("reference,label\napp-1042,bad\n")
    (bundle := tmp_path / "demo.bundle").write_bytes(
        server.api.get("/v1/models/demo/export?format=bundle").content
    )
    files = {"record_outcomes": outcomes, "import_model": bundle}
    decision = ok(server.api.decide("demo-loans", EXAMPLE_ROW), 201)["id"]
    ran = set()
    for path, operations in ok(server.api.get("/openapi.json"))["paths"].items():
        for spec in operations.values():
            name, content = spec["operationId"], spec.get("requestBody", {}).get("content", {})
            with_examples = {p["name"] for p in spec.get("parameters", []) if "examples" in p}
            lacking = set(re.findall(r"{(\w+)}", path)) - with_examples
            if (lacking and not content) or not (content or with_examples):
                continue
            with Operation(browser, name) as operation:
                for parameter in lacking:
                    operation.retype(f'tr[data-param-name="{parameter}"] input', decision)
                if not content:
                    assert (answer := operation.execute())[0] == 200, (name, answer)
                # Each type comes after the form has been shown, and the first comes again.
                for kind in [*content, *list(content)[: len(content) > 1]]:
                    operation.choose(".body-param-content-type", kind)
                    if kind in (FORM, "application/octet-stream"):
                        operation.find("input[type=file]").send_keys(str(files.get(name, LOANS)))
                    for example in content[kind].get("examples", [None]):
                        if example:
                            operation.choose(
                                ".opblock-section-request-body .examples-select", example
                            )
                        status, text = operation.execute()
                        assert status < 300, (name, kind, example, text)
                        assert '"status": "failed"' not in text
                        ran |= {name, kind, example}
    assert ran >= {
        *ALGORITHMS,
        FORM,
        "text/csv",
        "application/json",
        "create_batch",
        "import_model",
    }
