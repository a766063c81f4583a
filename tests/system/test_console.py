"""The console and the reports, in Chromium."""

import io

import pandas as pd
import pytest

from tests.support.data import AWKWARD_NAMES, as_csv, awkward_loans, public_file
from tests.support.server import ok, until

pytestmark = pytest.mark.system
KEY = "open sesame"
TAB, ENTER = "\ue004", "\ue007"
LONG_NAME = "months_since_the_most_recent_revolving_delinquency_on_any_bankcard_account"


def hmeq():
    return public_file("hmeq.csv"), "BAD", "1", "hmeq"


def awkward():
    frame = awkward_loans().rename(columns={"late_payments": LONG_NAME})
    return (
        as_csv(frame),
        "outcome",
        "_<b>&",
        "2024년 가계 신용대출 신청 자료 with a long name after it too",
    )


@pytest.mark.parametrize(
    ("loans", "key"),
    [(hmeq, None), (hmeq, KEY), (awkward, KEY), (awkward, None)],
    ids=["hmeq", "hmeq-key", "awkward-key", "awkward"],
)
def test_from_a_file_to_a_monitored_decision(browser, start_server, tmp_path, loans, key):
    content, target, bad, name = loans()
    server = start_server("serve", **({"api_key": key} if key else {}))
    (file := tmp_path / f"{name}.csv").write_bytes(content)
    frame = pd.read_csv(file, dtype=str, keep_default_na=False)

    def inspect(page):
        if bool(key) == (loans is awkward):  # Once for each file is enough.
            browser.inspect(f"{loans.__name__}-{page}")

    browser.open(server.url)
    if key:
        inspect("sign-in")
        browser.fill("Key", key)
        browser.press("Sign in")
    for section in ("Models", "Deployments", "Decisions"):
        browser.press(section, "nav")
        assert f"There are no {section.lower()} yet" in browser.text()
        inspect(f"no-{section.lower()}")
    browser.press("Woodlot", "header")
    assert browser.text("h1") == "Start with a file of past loans"
    inspect("empty")

    browser.choose_file(file)
    browser.press("Upload")
    assert browser.text("h1") == name
    assert f"{len(frame):,} rows" in browser.text()
    inspect("dataset")
    browser.fill("What do you want to predict?", target)
    browser.press("See what predicts it")
    inspect("profile")

    browser.press("Train a model")
    assert browser.control(f"{target} = {bad}").is_selected()
    assert browser.control("Blend").is_selected()
    browser.unfold("Parameters of Blend")
    inspect("train")
    browser.fill("Name", f"{name} blend")
    browser.press("Train", "form")
    browser.wait_for("Held-out AUC")
    model = ok(server.api.get(f"/v1/models/{name} blend"))
    assert f"{model['metrics']['auc']:.3f}" in browser.text(".tile")
    inspect("model")
    browser.press("Plots")
    assert len(browser.all("figure img")) >= 12
    inspect("plots")
    browser.press("Report")
    assert "Woodlot model report" in browser.text("body").capitalize()
    inspect("report")

    browser.open(f"{server.url}/ui/datasets/{model['dataset']}/train?target={target}")
    browser.tick("Scorecard")
    browser.press("Train", "form")
    browser.wait_for("An applicant starts with")
    inspect("scorecard")
    browser.press("Models", "nav")
    inspect("leaderboard")
    for box in browser.all("input[name=model]"):
        box.click()
    browser.press("Compare")
    inspect("compare")
    browser.press("Test the difference")
    browser.wait_for("DeLong's paired test on")
    inspect("evaluation")

    browser.open(f"{server.url}/ui/models/{model['id']}/score")
    browser.press("Score", "form")
    typical = server.api.part(model["id"], "schema")["examples"]
    probability = server.api.score(model["id"], typical)[0][model["classes"].index(bad)]
    assert f"{probability:.2%}" in browser.text(".tile")
    inspect("score")
    browser.choose_file(file)
    browser.press("Score the file")
    browser.wait_for("Download the results")
    inspect("batch")
    download = (
        "fetch(document.querySelector('a.button').href).then((r) => r.text()).then(arguments[0])"
    )
    assert len(pd.read_csv(io.StringIO(browser.driver.execute_async_script(download)))) == len(
        frame
    )

    browser.open(f"{server.url}/ui/models/{model['id']}/deploy")
    browser.tick(f"{target} = {bad}")
    browser.fill("Approve below", "10")
    browser.fill("Decline above", "40,5")
    cutoffs = server.api.part(model["id"], "curves/cutoffs", label=bad)["cutoffs"]
    browser.wait_for(f"{cutoffs[10]['bad_rate']:.1%} of them went bad", "#rates .tile")
    assert f"{cutoffs[10]['approval_rate']:.1%}" in browser.text("#rates .tile")
    inspect("deploy")
    browser.fill("Name", deployment := f"{name} loans")
    browser.press("Deploy", "form")
    policy = ok(server.api.get(f"/v1/deployments/{deployment}"))["policy"]
    assert (policy["bad_class"], policy["approve_below"], policy["decline_above"]) == (
        bad,
        0.1,
        0.405,
    )

    browser.press("Decide")
    book = frame.head(600).assign(reference=[f"A-{n}" for n in range(600)])
    book["day"] = pd.date_range("2025-01-01", "2025-04-30", periods=600).date
    (applications := tmp_path / "applications.csv").write_bytes(as_csv(book))
    browser.choose_file(applications)
    browser.fill("Keep the rows", "Yes")
    browser.fill("Column of references", "reference")
    browser.fill("Column of dates", "day")
    inspect("decide")
    browser.press("Decide the file")
    browser.wait_for("See the 600 recorded decisions")
    browser.press("See the 600")
    inspect("decisions")

    browser.open(f"{server.url}/ui/deployments/{deployment}/decide")
    browser.fill("Your reference", "<b>신청-1</b>")
    browser.press("Decide", "form")  # With every value missing, which calls for a person.
    assert (browser.text("h1"), browser.text(".tile b")) == ("<b>신청-1</b>", "Referred")
    inspect("decision")
    browser.tick("Decline")
    browser.fill("Why", "Nothing was filled in.")
    browser.press("Record the final word")
    assert "is declined. Here is the next referral." in browser.text(".done")
    inspect("next-referral")
    browser.press("Decisions", "nav")
    browser.fill("Exact reference", "<b>신청-1</b>")
    browser.press("Find")
    browser.press("<b>신청-1</b>")
    assert "Nothing was filled in." in browser.text()

    browser.open(f"{server.url}/ui/deployments/{deployment}/monitoring")
    (outcomes := tmp_path / "outcomes.csv").write_bytes(as_csv(book[["reference", target]]))
    browser.choose_file(outcomes)
    browser.press("Add the outcomes")
    assert browser.text(".tile b") == "600"
    inspect("outcomes")
    browser.press("See the monitoring")
    live = ok(server.api.get(f"/v1/deployments/{deployment}/monitoring"))
    assert f"{live['performance']['auc']:.3f}" in browser.text(".tile")
    assert "Of 601 decisions" in browser.text()
    inspect("monitoring")
    browser.press("Validation report")
    inspect("validation")

    browser.open(f"{server.url}/ui/deployments/{deployment}/change")
    browser.fill("Approve below", "5")
    browser.wait_for(f"{cutoffs[5]['approval_rate']:.1%}", "#rates .tile")
    inspect("change")
    browser.press("See the impact")
    assert "601 recent applicants" in browser.text()
    inspect("impact")
    browser.leaving(browser.driver.back)
    assert browser.control("Approve below").get_property("value") == "5"
    assert f"{cutoffs[5]['approval_rate']:.1%}" in browser.text("#rates .tile")
    browser.driver.forward()
    browser.press("Promote as revision 2")
    browser.unfold("Roll back")
    inspect("deployment")
    browser.press("Return to revision 1")
    assert ok(server.api.get(f"/v1/deployments/{deployment}"))["policy"] == policy
    for section in ("Datasets", "Deployments", "Woodlot"):
        browser.press(section, "header")
        inspect(section.lower())
    assert "Traceback" not in server.log


def test_a_refused_file_is_settled_by_one_click(browser, server, tmp_path):
    rows = [f"{100 + n},0{1 + n % 9}/0{1 + n % 7}/2024,{'ab'[n % 2]}" for n in range(60)]
    rows[7] = "see <b>note</b>,01/02/2024,a"
    (file := tmp_path / "dirty; one.csv").write_text("\n".join(["amount,opened,outcome", *rows]))
    browser.open(f"{server.url}/ui/datasets")
    browser.choose_file(file)
    browser.press("Upload")
    assert "see <b>note</b>" in browser.text("table")
    browser.inspect("refused")
    browser.press("Read these cells as missing, and the month comes first")
    assert browser.text("h1") == "dirty one"
    assert "bad_cells=missing" in browser.text("#just-done")
    assert server.api.rows("dirty one")[7] == {
        "amount": None,
        "opened": "2024-01-02",
        "outcome": "a",
    }


def test_a_row_is_scored_with_the_keyboard_alone(browser, server):
    browser.open(f"{server.url}/ui/models/demo/score")

    def press(keys):
        browser.driver.switch_to.active_element.send_keys(keys)

    press(TAB)
    assert browser.driver.switch_to.active_element.text == "Skip to the content"
    press(ENTER)
    until(lambda: press(TAB) or browser.run("return document.activeElement.name") == "field.age")
    press("seventy")
    browser.leaving(lambda: press(ENTER))
    assert "'age' is not a number" in browser.text("[role=alert]")
    browser.inspect("unreadable-value")
    browser.fill("age", "70")
    browser.leaving(lambda: press(ENTER))
    assert "Probability of outcome = bad" in browser.text(".tile")


def test_the_demos_pages_and_one_of_many_classes_pass_inspection(browser, server):
    many = server.api.train("demo", "purpose", params={"n_estimators": 20})["id"]
    for name, path in {
        "demo-monitoring": "ui/deployments/demo-loans/monitoring?by=age",
        "demo-referrals": "ui/decisions?waiting=true",
        "many-classes": f"ui/models/{many}",
        "many-classes-report": f"v1/models/{many}/report",
        "not-found": "ui/models/nothing",
    }.items():
        browser.open(f"{server.url}/{path}")
        browser.inspect(name)


def test_the_report_shows_users_text_as_text_and_asks_for_nothing(browser, server):
    model = server.api.train(server.api.upload(as_csv(awkward_loans()))["id"])["id"]
    browser.open(f"{server.url}/v1/models/{model}/report")
    text = browser.find("main").get_attribute("textContent")
    drawn = [label.get_attribute("textContent") for label in browser.all("svg text")]
    assert all(name in text and name in drawn for name in AWKWARD_NAMES.values())
    assert len(browser.all("figure svg")) == 14
    assert browser.run("return document.scripts.length") == 0
    assert browser.run("return performance.getEntriesByType('resource').length") == 0
