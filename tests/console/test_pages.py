import json
import re
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from service.console import forms
from service.console.pages.training import PARAMS
from service.errors import Invalid
from service.ml.algorithms import ALGORITHMS
from service.workflows.demo_data import EXAMPLE_ROW, POLICY
from tests.support.data import as_csv, loans
from tests.support.pages import Console, Page, run_command
from tests.support.server import ok, until

HOSTILE = "\"'><img src=x onerror=alert(1)> $(touch ran) `touch ran` \\"
TYPED = {f"field.{name}": str(value) for name, value in EXAMPLE_ROW.items()}
CUT_OFFS = {"approve_below": "7", "decline_above": "35"}


@pytest.fixture
def console(server):
    with Console(server) as client:
        yield client


def trained(console, api, dataset="demo", target="outcome", **changes):
    form = console.page(f"/ui/datasets/{dataset}/train", target=target)
    page = console.submit(form, "/train", {"algorithm": "tree"} | changes)
    model = ok(api.get(f"/v1/models/{page.url.path.rpartition('/')[2]}?wait=240"))
    assert model["status"] == "ready"
    return model, page


def crawl(console, *paths):
    """Yields one page of each kind that the links lead to."""
    waiting, kinds = list(paths), set()
    while waiting:
        path = waiting.pop(0)
        if (kind := re.sub(r"_[0-9a-f]{24}|(?<==)[^&]*|(?<=ments/)[^/]*", "", path)) not in kinds:
            kinds.add(kind)
            yield (page := console.page(path))
            waiting += [a for a in page.links if a.startswith("/ui") and "/static/" not in a]


def test_every_link_opens_under_a_strict_policy_and_every_reading_command_runs(console):
    pages = list(crawl(console, "/ui/deployments/demo-loans", "/ui/datasets/demo"))
    assert len(pages) > 20
    for page in pages:
        assert not [tag for tag, given in page.tags if "style" in given or tag == "style"]
        assert all(link.startswith(("/", "#", "data:")) for link in page.links)
        for command in page.commands:
            if "--json" not in command and "/result" not in command:
                assert run_command(command)
    policy = console.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_users_text_stays_text_in_pages_and_commands(console, api, tmp_path):
    frame = loans(400).replace({"outcome": {"bad": HOSTILE}, "housing": {"rent": HOSTILE}})
    frame = frame.rename(columns={"age": f"age{HOSTILE}", "outcome": f"y{HOSTILE}"})
    (tmp_path / (filename := "a;b,c $(touch ran) 'd'.csv")).write_bytes(as_csv(frame))
    uploaded = console.send_file("/ui/datasets", as_csv(frame), filename)
    dataset = uploaded.url.path.rpartition("/")[2]
    assert json.loads(run_command(uploaded.commands[0], tmp_path))["rows"] == 400
    model, asked = trained(console, api, dataset, f"y{HOSTILE}", algorithm="scorecard")
    assert json.loads(run_command(asked.commands[0], tmp_path))["target"] == f"y{HOSTILE}"
    scored = console.submit(console.page(f"/ui/models/{model['id']}/score"), "/score")
    answer = json.loads(run_command(scored.commands[0], tmp_path))
    assert f"{answer['probabilities'][0][answer['classes'].index(HOSTILE)]:.2%}" in scored.text
    choices = {"name": "quoted", "note": HOSTILE, f"bad_class.{model['id']}": HOSTILE}
    deployed = console.submit(
        console.page(f"/ui/models/{model['id']}/deploy"), "/deploy", CUT_OFFS | choices
    )
    assert json.loads(run_command(deployed.commands[0], tmp_path))["revision"] == 1
    decided = console.submit(
        console.page("/ui/deployments/quoted/decide"), "/decide", {"own_reference": HOSTILE}
    )
    shown = [uploaded, asked, scored, deployed, decided, console.page(f"/ui/models/{model['id']}")]
    shown += [console.page(f"/ui/datasets/{dataset}/profile", target=f"y{HOSTILE}")]
    shown += [console.page(f"/ui/{name}", search=HOSTILE) for name in ("datasets", "models")]
    shown += [console.page("/ui/decisions", reference=HOSTILE), console.page("/ui/models")]
    for page in shown:
        assert "onerror=alert(1)" in page.html
        assert not [given for _, given in page.tags if "onerror" in given]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ALGORITHMS)
def test_an_algorithms_controls_give_its_parameters(name):
    params, controls = ALGORITHMS[name].estimator.Params, PARAMS[name]
    assert [control.name for control in controls] == list(params.model_fields)
    example = ALGORITHMS[name].example_params
    typed = {key: v if isinstance(v, str) else json.dumps(v) for key, v in example.items()}
    assert params(**forms.filled(controls, typed)) == params(**example)
    defaults = {control.name: control.default for control in controls}
    assert params(**forms.filled(controls, defaults)) == params()


def test_the_training_form_sends_what_was_chosen_once(console, api):
    form = console.page("/ui/datasets/demo/train", target="outcome")
    values = next(values for values in form.forms.values() if "algorithm" in values)
    assert (values["algorithm"], values["positive_class"]) == (["blend"], ["bad"])
    assert "application_id Left out: it looks like an identifier" in form.text
    wrong = {"algorithm": "tree", "tree.max_depth": "1,000", "feature": ["age", "income"]}
    refused = console.submit(form, "/train", wrong, 422)
    assert "params.max_depth" in refused.text
    mended = {"tree.max_depth": "3", "validation.method": "cv", "adaboost.n_estimators": "x"}
    first, again = (console.submit(refused, "/train", mended) for _ in range(2))
    assert first.url == again.url
    model = ok(api.get(first.url.path.replace("/ui", "/v1"), params={"wait": 240}))
    assert [feature["name"] for feature in model["features"]] == ["age", "income"]
    assert (model["params"]["max_depth"], model["validation"]["method"]) == (3, "cv")
    assert "is continuous" in console.page("/ui/datasets/demo/train", 422, target="income").text


@pytest.mark.parametrize(
    "request_",
    [
        {"algorithm": "logistic", "validation": {"method": "none"}},
        {"algorithm": "bagging", "params": {"base": "mlp", "n_estimators": 2}},
        {"target": "purpose", "algorithm": "gradient_boosting", "params": {"n_estimators": 3}},
        {"algorithm": "scorecard", "weight": "amount", "special_values": {"age": [30]}},
    ],
)
def test_the_pages_of_unusual_models_open(console, api, request_):
    dataset = api.upload(as_csv(loans(400)))["id"]
    path = f"/ui/models/{api.train(dataset, **request_)['id']}"
    assert "Probability of" in console.submit(console.page(f"{path}/score"), "/score").text
    assert api.delete(f"/v1/datasets/{dataset}/rows").is_success
    for page in (console.page(path + end) for end in ("", "/plots", "/deploy")):
        for tag, given in page.tags:
            assert tag != "img" or console.get(given["src"]).is_success
    assert "rows are not kept" in console.page(f"/ui/datasets/{dataset}").text


def test_a_model_of_decimal_commas_starts_from_its_typical_values(console, api):
    frame = loans(400).assign(debt_ratio=lambda f: (f["debt_ratio"] + 1.001).round(3))
    model = api.train(api.upload(as_csv(frame, sep=";", decimal=","), decimal=",")["id"])["id"]
    scored = console.submit(console.page(f"/ui/models/{model}/score"), "/score")
    typical = api.part(model, "schema")["examples"]
    assert f"debt_ratio {typical[0]['debt_ratio']} " in scored.text
    assert f"{api.score(model, typical)[0][0]:.2%}" in scored.text
    assert re.search(r"debt_ratio 1,\d+ to 1,\d+ in training", scored.text)
    assert (
        "Write 1250, or 1,25"
        in console.submit(scored, "/score", {"field.debt_ratio": "1.303"}, 422).text
    )
    for typed in ("1,303", "1.3030"):
        again = console.submit(scored, "/score", {"field.debt_ratio": typed})
        assert '"debt_ratio": 1.303,' in again.commands[0]


def test_a_left_out_column_can_be_ticked_when_it_is_the_only_one(console, api):
    frame = loans(400)[["outcome"]].assign(day=pd.date_range("2020-01-01", periods=400))
    dataset = api.upload(as_csv(frame))["id"]
    form = console.page(f"/ui/datasets/{dataset}/train", target="outcome")
    assert "No usable feature" in console.submit(form, "/train", {"algorithm": "tree"}, 422).text
    model, _ = trained(console, api, dataset, feature="day")
    assert [feature["name"] for feature in model["features"]] == ["day"]


def test_a_typed_date_is_never_guessed(console, api):
    frame = loans(400).assign(day=pd.date_range("2020-01-01", periods=400).strftime("%d/%m/%Y"))
    model = api.train(api.upload(as_csv(frame))["id"], algorithm="tree", include=["day"])["id"]
    form = console.page(f"/ui/models/{model}/score")
    assert (
        "day or the month" in console.submit(form, "/score", {"field.day": "03/04/2020"}, 422).text
    )
    assert "day 2020-12-25" in console.submit(form, "/score", {"field.day": "25/12/2020"}).text
    link = console.get(f"/v1/models/{model}/export", headers={"upgrade-insecure-requests": "1"})
    assert (link.status_code, "first page" in Page(link).text) == (422, True)


def test_a_common_1_is_not_suggested_as_the_loans_that_went_bad(console, api):
    frame = loans(400).assign(repaid=lambda f: (f.pop("outcome") == "good").astype(int))
    form = console.page(f"/ui/datasets/{api.upload(as_csv(frame))['id']}/train", target="repaid")
    assert "nothing is suggested" in form.text
    assert not [values for values in form.forms.values() if "positive_class" in values]


@pytest.mark.parametrize("path", ["/ui/datasets", "/ui/models/demo/batches"])
def test_a_page_can_ask_how_much_of_its_file_is_done(console, path):
    content, shares = as_csv(loans(2_000).assign(remark="word " * 3_000)), []
    form = {"files": {"file": content}, "headers": {"x-request-id": "mine"}}
    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(console.post, path, **form)
        while not sending.done():
            shares.append(console.get("/ui/uploads/mine").json())
    sending.result().raise_for_status()
    shares = [share for share in shares if share is not None]
    assert shares == sorted(shares)
    assert 0 <= shares[0] < shares[-1] <= 1
    assert console.get("/ui/uploads/mine").json() is None


def test_a_file_sent_twice_is_recorded_once(console, api):
    ok(api.deploy("twice", "demo", policy={"approve_below": 0.2, "decline_above": 0.4}), 201)
    first, again = (
        console.send_file("/ui/deployments/twice/batches", as_csv(loans(20)), record="true")
        for _ in range(2)
    )
    assert (first.url, "sent before" in first.text, "sent before" in again.text) == (
        again.url,
        False,
        True,
    )


@pytest.mark.parametrize(
    ("typed", "read"), [("7", 0.07), (" 2,5 % ", 0.025), ("100", 1), ("0.07", 0.0007)]
)
def test_a_percentage_is_read_exactly(typed, read):
    assert forms.probability(typed, "") == read == forms.probability(forms.as_percent(read), "")


@pytest.mark.parametrize("typed", ["", "nan", "-1", "101", "1,000.5", "inf", "half"])
def test_what_is_no_percentage_is_refused(typed):
    with pytest.raises(Invalid):
        forms.probability(typed, "")


@pytest.mark.database
def test_a_deployment_changes_only_as_its_page_showed(console, api):
    frame = loans(600).assign(outcome=lambda f: f["outcome"].map({"bad": 2, "good": 1}))
    dataset = api.upload(as_csv(frame))["id"]
    model = api.train(dataset, algorithm="logistic")["id"]
    form, named = console.page(f"/ui/models/{model}/deploy"), CUT_OFFS | {"name": "by hand"}
    assert (
        "2' is" in console.submit(form, "/deploy", named, 422).text
    )  # The bad class is not guessed.
    named[f"bad_class.{model}"] = "2"
    console.submit(form, "/deploy", named)
    assert "named 'by hand' already" in console.submit(form, "/deploy", named, 409).text

    path = "/v1/deployments/by hand"
    rules = [{"field": "bankrupt", "in": ["yes"], "action": "decline", "code": "K", "text": "No"}]
    ok(api.patch(path, json={"policy": {"rules": rules}}))
    decided = console.submit(
        console.page("/ui/deployments/by hand/decide"), "/decide", TYPED | {"field.bankrupt": "YES"}
    )
    assert "Declined" in decided.text
    assert "No K YES bankrupt" in decided.text

    change = console.page("/ui/deployments/by hand/change")
    impact = console.submit(change, "/impact", {"approve_below": "12"})
    ok(api.patch(path, json={"policy": {"decline_above": 0.5}}))
    stale = console.submit(impact, "/promote", status=409)
    assert "now at revision 3" in stale.text
    promoted = console.submit(stale, "/promote")
    policy = ok(api.get(path))["policy"]
    assert (policy["approve_below"], policy["decline_above"], policy["rules"]) == (
        0.12,
        0.35,
        rules,
    )
    console.submit(promoted, "/rollback")
    console.submit(promoted, "/rollback", status=409)
    assert ok(api.get(path))["restores"] == 3

    reversed_ = api.upload(as_csv(frame.assign(outcome=3 - frame["outcome"])))["id"]
    other = api.train(reversed_, algorithm="logistic")["id"]
    change = console.page(
        "/ui/deployments/by hand/change", model=other, **{f"bad_class.{model}": "2"}
    )
    assert "Say which loans went bad" in change.text
    impact = console.submit(change, "/impact", {f"bad_class.{other}": "1"})
    objected = console.submit(impact, "/promote", status=409)
    assert "may mean the opposite" in objected.text
    console.submit(objected, "/promote", {"force": "true"})
    assert ok(api.get(path))["policy"]["bad_class"] == "1"


@pytest.mark.database
def test_referrals_are_worked_through_and_nobody_overwrites_anothers_word(console, api):
    ok(api.deploy("queue", "demo", policy={"approve_below": 0, "decline_above": 1}), 201)
    ids = [ok(api.decide("queue", EXAMPLE_ROW, f"q{n}"), 201)["id"] for n in range(3)]
    ok(api.post("/v1/decisions/erase", json={"reference": "q0", "deployment": "queue"}))
    assert "erased" in console.page(f"/ui/decisions/{ids[0]}").text
    first, word = console.page(f"/ui/decisions/{ids[1]}"), {"decision": "approve", "note": "Fine"}
    second = console.submit(first, "/override", word)
    assert second.url.path.endswith(ids[2])
    assert "No referral is left" in console.submit(second, "/override", word).text
    assert (
        "Someone has just"
        in console.submit(first, "/override", word | {"decision": "decline"}, 409).text
    )
    assert ok(api.get(f"/v1/decisions/{ids[1]}"))["override"]["decision"] == "approve"
    assert ok(api.get("/v1/decisions?deployment=queue&waiting=true"))["data"] == []


@pytest.mark.database
def test_of_several_final_words_given_at_once_only_one_stands(console, api):
    ok(api.deploy("contested", "demo", policy=POLICY), 201)
    path = f"/decisions/{ok(api.decide('contested', EXAMPLE_ROW), 201)['id']}"

    def give(desk):
        word = {"decision": "approve", "note": f"Desk {desk}", "seen": "0"}
        return console.post(f"/ui{path}/override", data=word).status_code

    with ThreadPoolExecutor(8) as desks:
        assert sorted(desks.map(give, range(8))) == [200] + [409] * 7
    assert ok(api.get(f"/v1{path}"))["earlier_overrides"] == []


@pytest.mark.database
def test_leaderboards_rank_page_and_filter(console, api):
    dataset = api.upload(as_csv(loans(500)), name="ranked 100")["id"]
    made = [
        api.train(dataset, algorithm="tree", params={"max_depth": d}, name=f"Deep_{d}")
        for d in (1, 4, 2)
    ]
    blind = api.train(dataset, algorithm="logistic", validation={"method": "none"})
    api.train(dataset, "housing", algorithm="tree")
    best = [model["id"] for model in sorted(made, key=lambda model: -model["metrics"]["auc"])]

    def boards(**query):
        return ok(api.get("/v1/leaderboards", params={"dataset": "ranked 100", **query}))

    newest = boards(limit=1)
    assert newest["data"][0]["target"] == "housing"
    (board,) = boards(cursor=newest["next_cursor"])["data"]
    assert [model["id"] for model in board["models"]] == [*best, blind["id"]]
    assert [m["id"] for m in boards(target="outcome", skip=1, top=1)["data"][0]["models"]] == best[
        1:2
    ]
    assert [board["count"] for board in boards(search="deep_", status="ready")["data"]] == [3]
    assert boards(search="%")["data"] == boards(status="failed")["data"] == []
    page = console.page("/ui/models", dataset=dataset, target="outcome", top=2, algorithm="")
    assert "Ranks 1 to 2 of 4" in page.text
    lower = next(given["href"] for _, given in page.tags if given.get("rel") == "next")
    assert "Ranks 3 to 4 of 4" in console.page(lower).text
    assert "ranked 100" in console.page("/ui/datasets", search="KED 1").text
    assert "exactly two" in console.page("/ui/compare", 422, model=best).text


def test_a_batch_with_a_remedy_and_a_bundle_go_through_their_forms(console, api):
    content = as_csv(
        loans(50).astype({"age": str}).replace({"age": {str(loans(50)["age"][0]): "old"}})
    )
    batch = console.send_file("/ui/models/demo/batches", content)
    until(lambda: "Download the results" in console.page(batch.url).text)
    assert "Some rows could not be read" in console.page(batch.url).text
    lacking = console.send_file("/ui/models/demo/batches", b"a,b\n1,2\n", status=422)
    assert "The file lacks" in lacking.text
    bundle = console.get("/v1/models/demo/export?format=bundle").content
    assert "Held-out AUC" in console.send_file("/ui/models", bundle, name="brought in").text


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/ui/nothing", 404),
        ("/ui/models/%00", 404),
        ("/ui/decisions?cursor=x", 422),
        ("/ui/datasets/demo?skip=x", 422),
        ("/ui/sign-out", 405),
    ],
)
def test_a_mistake_gets_a_page(console, path, status):
    page = Page(console.get(path))
    assert (page.status, "first page" in page.text) == (status, True)
