import re

import httpx
import pytest
from pydantic import SecretStr

from service.server.app import create_routes
from service.store import keys as stored_keys
from service.store import tables
from service.store.database import Database
from service.workflows import keys, sessions
from service.workflows.demo_data import EXAMPLE_ROW
from tests.support.pages import Console, Page
from tests.support.server import Server, fresh_database, until

pytestmark = pytest.mark.database
REPORT = "/v1/models/demo/report"


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    with fresh_database(folder) as url:
        server, db = Server(url, folder, "serve", "--demo", api_key="open sesame"), Database(url)
        yield server, db
        db.close()
        server.stop()
        assert "Traceback" not in server.log


def signed_in(locked, role):
    server, db = locked
    key_id, key = keys.create(db, keys.Role(role), None)
    console = Console(server)
    console.post("/ui/sign-in", data={"key": key}, follow_redirects=False)
    until(lambda: console.get("/ui").url.path == "/ui")
    return console, key_id, key


def test_a_link_leads_through_signing_in_to_its_report(locked):
    console = Console(locked[0])
    assert console.get(REPORT).status_code == 401
    form = Page(console.get(REPORT, headers={"upgrade-insecure-requests": "1"}))
    assert "not a valid key" in console.submit(form, "/sign-in", {"key": "open"}, 401).text
    answer = console.post("/ui/sign-in", data=form.forms["/ui/sign-in"] | {"key": "open sesame"})
    assert (answer.url.path, answer.headers["cache-control"]) == (REPORT, "private")
    cookie = answer.history[0].headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, "sesame" in cookie) == (
        True,
        True,
        False,
    )
    for path in ("plots/roc.png", "export?format=onnx"):
        assert console.get(f"/v1/models/demo/{path}").status_code == 200
    assert (
        console.delete("/v1/models/demo").status_code == 401
    )  # The cookie only ever reads the API.
    assert "$WOODLOT_API_KEY" in console.page("/ui/models").commands[0]


@pytest.mark.parametrize(
    "onward", ["//site.example", "https://site.example/ui/", "/\\site.example"]
)
def test_signing_in_never_leads_to_another_site(locked, onward):
    form = {"key": "open sesame", "next": onward}
    assert (
        Console(locked[0])
        .post("/ui/sign-in", data=form, follow_redirects=False)
        .headers["location"]
        == "/ui"
    )


@pytest.mark.parametrize("ending", ["revoked", "signed out", "expired"])
def test_a_session_ends(locked, ending):
    (console, key_id, key), db = signed_in(locked, "read"), locked[1]
    token = console.cookies["woodlot_session"]
    with db.write() as connection:
        stored = str(connection.execute(tables.sessions.select()).all())
        if ending == "revoked":
            stored_keys.revoke(connection, key_id)
        elif ending == "expired":
            connection.execute(tables.sessions.update().values(expires_at=tables.now()))
    assert key not in token
    assert token.partition(".")[2] not in stored
    if ending == "signed out":
        console.post("/ui/sign-out")
    copy = {"cookie": f"woodlot_session={token}"}
    until(lambda: Console(locked[0]).get("/v1/models", headers=copy).status_code == 401, seconds=10)


def test_a_session_of_the_environments_key_ends_when_that_key_changes(context):
    def with_key(key):
        context.keyring = keys.Keyring(
            context.db, context.settings.model_copy(update={"api_key": SecretStr(key)})
        )
        return context

    token = sessions.sign_in(with_key("one"), "one")
    assert sessions.caller_of(with_key("one"), token).role == "admin"
    assert sessions.caller_of(with_key("two"), token) is None


def test_each_role_has_its_pages_and_no_others(locked):
    open_to_score = {"home", "scoring_form", "score_row", "application_form", "decide"}
    closed_to_read = {"training_form", "deploying_form", "changing_form", "application_form"}
    closed_to_read |= {"show_share_done"}
    pages = [
        r for r in create_routes()[1].routes if r.path.startswith("/ui") and not r.rules.is_public
    ]
    assert len(pages) > 35
    consoles = {role: signed_in(locked, role)[0] for role in ("read", "score")}
    for route in pages:
        (method,), name = set(route.methods) - {"HEAD"}, route.endpoint.__name__
        path = re.sub(r"{\w+}", "nothing", route.path)
        stranger = httpx.request(method, locked[0].url + path, trust_env=False)
        assert stranger.headers["location"].startswith("/ui/sign-in"), path
        refused = {r for r, c in consoles.items() if c.request(method, path).status_code == 403}
        expected = set() if name in open_to_score else {"score"}
        assert refused == expected | (
            {"read"} if method == "POST" or name in closed_to_read else set()
        ), path


def test_a_score_key_decides_and_is_led_nowhere_that_it_may_not_go(locked):
    console = signed_in(locked, "score")[0]
    form = console.page("/ui", deployment="demo-loans")
    decided = console.submit(
        form, "/decide", {f"field.{k}": str(v) for k, v in EXAMPLE_ROW.items()}
    )
    assert "of going bad" in decided.text
    for page in (form, decided, console.page("/ui", model="demo")):
        assert "AUC" not in page.text
        assert all(console.get(link).is_success for link in page.links if link.startswith("/"))


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://site.example"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_other_sites_cannot_post_forms(locked, headers):
    console = signed_in(locked, "admin")[0]
    for path in ("/ui/datasets/demo-year/delete", "/ui/sign-in", "/ui/sign-out"):
        assert console.post(path, headers=headers).status_code == 403
    assert console.get("/v1/datasets/demo-year").is_success
    behind_a_proxy = {"origin": "https://risk.example", "sec-fetch-site": "same-origin"}
    answer = console.post(
        "/ui/sign-in", data={"key": "open sesame"}, headers=behind_a_proxy, follow_redirects=False
    )
    assert "Secure" in answer.headers["set-cookie"]
