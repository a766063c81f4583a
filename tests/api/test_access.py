import asyncio
import json
import re

import httpx
import pytest
from fastapi import Response

from service.server.app import create_routes
from service.server.middleware import RequestMiddleware
from service.store.database import Database, unreachable
from service.workflows import keys
from service.workflows.demo_data import EXAMPLE_ROW
from tests.support.pages import Page
from tests.support.server import Server, fresh_database, ok, refused, until, woodlot


def test_without_a_key_only_loopback_is_allowed(database_url):
    result = woodlot(database_url, "serve", "--host", "0.0.0.0")
    assert result.returncode == 1
    assert "WOODLOT_API_KEY" in result.stderr


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"host": "rebound.example"}, "foreign_host"),
        ({"host": "127.0.0.1.example"}, "foreign_host"),
        ({"origin": "https://site.example"}, "cross_site"),
        ({"origin": "null"}, "cross_site"),
    ],
)
def test_without_a_key_other_sites_pages_are_refused(server, headers, code):
    refused(server.api.get("/v1/datasets", headers=headers), 403, code)
    assert server.api.get("/v1/datasets", headers={"origin": server.url}).is_success


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """A service behind a path prefix, with a key of each role."""
    folder = tmp_path_factory.mktemp("locked")
    with fresh_database(folder) as url:
        server = Server(url, folder, "serve", "--demo", api_key="open sesame", root_path="/risk/")
        db = Database(url)
        made = {role: keys.create(db, keys.Role(role), None) for role in ("admin", "read", "score")}
        db.close()
        until(lambda: server.api.get("/v2", headers=bearer(made["score"][1])).status_code != 401)
        yield server, made
        server.stop()


def bearer(key):
    return {"authorization": f"Bearer {key}"}


CHECKS = ("/healthz", "/readyz", "/ping", "/version", "/v2/health/live", "/v2/health/ready")
FOR_SCORING = {"predict_proba", "explain", "get_row_schema", "decide"}


@pytest.mark.database
def test_every_route_takes_exactly_the_right_roles(locked):
    server, made = locked
    callers = {"none": {}, "wrong": bearer("open")} | {
        r: bearer(key) for r, (_, key) in made.items()
    }
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        for path, operations in ok(client.get("/openapi.json"))["paths"].items():
            for method, operation in operations.items():
                url = re.sub(r"{\w+}", "nothing", path)
                found = {
                    n: client.request(method, url, headers=h).status_code
                    for n, h in callers.items()
                }
                scores = operation["operationId"] in FOR_SCORING or operation["tags"] == [
                    "Protocols"
                ]
                expected = {"none": 401, "wrong": 401}
                expected |= {} if method == "get" else {"read": 403}
                expected |= {} if scores else {"score": 403}
                refusals = {name: status for name, status in found.items() if status in (401, 403)}
                if method == "get":
                    for name, headers in callers.items():
                        assert client.head(url, headers=headers).status_code == found[name], url
                assert refusals == ({} if path in CHECKS else expected), (
                    method,
                    path,
                )


def test_a_decision_names_its_key_and_tickets_are_each_keys_own(locked):
    server, made = locked
    answers = [
        ok(
            server.api.decide(
                "demo-loans", EXAMPLE_ROW, headers=bearer(key) | {"idempotency-key": "k"}
            ),
            201,
        )
        for _, key in (made["score"], made["admin"])
    ]
    assert answers[0]["id"] != answers[1]["id"]
    assert ok(server.api.get(f"/v1/decisions/{answers[0]['id']}"))["key_id"] == made["score"][0]


def test_behind_a_prefix_every_address_given_out_has_it(locked):
    api = locked[0].api
    assert api.get("/").headers["location"] == "/risk/ui"
    page = Page(api.get("/ui/models/demo"))
    assert all(a.startswith(("/risk/", "#", "data:")) for a in [*page.links, *page.forms])
    assert all("/risk/v1/" in command for command in page.commands)
    stranger = api.get("/ui/models/a b?x=1", headers={"authorization": ""})
    assert stranger.headers["location"] == "/risk/ui/sign-in?next=%2Fui%2Fmodels%2Fa%2520b%3Fx%3D1"
    assert "'/risk/openapi.json'" in api.get("/docs").text
    assert api.get("/static/swagger-ui.css").is_success
    assert ok(api.get("/openapi.json"))["servers"] == [{"url": "/risk"}]
    assert (
        api.post("/v1/datasets", content=b"x,y\n1,a\n").headers["location"].startswith("/risk/v1/")
    )
    assert (
        api.decide("demo-loans", EXAMPLE_ROW).headers["location"].startswith("/risk/v1/decisions/")
    )


def test_logs_are_json_with_request_ids_and_without_secrets_or_scores(locked):
    server, made = locked
    # A request is logged after it is answered, so an earlier test's line may still be on its way.
    server.api.get("/v1/datasets", headers={"x-request-id": "mine-0"})
    until(lambda: "mine-0" in server.log)
    api, before = server.api, len(server.log)
    api.score("demo", [EXAMPLE_ROW])
    failed = api.decide("demo-loans", EXAMPLE_ROW | {"age": "private"}, "private")
    api.get("/v1/decisions?reference=private", headers={"x-request-id": "mine-1"})
    until(lambda: "mine-1" in server.log)
    lines = [json.loads(line) for line in server.log[before:].splitlines()]
    assert [(line["request_id"], line["route"], line["status"]) for line in lines] == [
        (failed.headers["x-request-id"], "/v1/deployments/{name}/decisions", 422),
        ("mine-1", "/v1/decisions", 200),
    ]
    assert "private" not in server.log + failed.text
    assert not any(key in server.log for key in ("open sesame", *(key for _, key in made.values())))


@pytest.mark.system
@pytest.mark.database
def test_the_first_key_locks_the_service_and_revoking_it_does_not_open_it(
    start_server, database_url
):
    api = start_server("serve", "--no-worker").api
    key = woodlot(database_url, "keys", "create", "--role", "read").stdout.strip()
    refused(api.get("/v1/datasets"), 401, "unauthenticated")
    assert api.get("/v1/datasets", headers=bearer(key)).is_success
    listing = woodlot(database_url, "keys", "list").stdout
    assert key not in listing
    assert woodlot(database_url, "keys", "revoke", listing.split()[0]).returncode == 0
    for headers in ({}, bearer(key)):
        refused(api.get("/v1/datasets", headers=headers), 401, "unauthenticated")


def test_a_process_with_old_keys_reads_them_again_and_trusts_none_if_it_cannot(
    context, monkeypatch
):
    async def status():
        transport = httpx.ASGITransport(RequestMiddleware(Response(), context, create_routes()[1]))
        async with httpx.AsyncClient(transport=transport) as client:
            return (await client.get("http://localhost/v1/models")).status_code

    def unreachable_database():
        raise unreachable()

    monkeypatch.setattr(keys, "STALE_SECONDS", -1)
    assert asyncio.run(status()) == 200, "a stall is no outage"
    keys.create(context.db, keys.Role.ADMIN, None)
    assert asyncio.run(status()) == 401
    monkeypatch.setattr(context.db, "read", unreachable_database)
    assert asyncio.run(status()) == 503


@pytest.mark.parametrize(
    ("method", "path", "root_path", "status"),
    [
        ("GET", "//v1/models", "", 404),
        ("GET", "/docs/more", "", 404),
        ("GET", "/v1/decisions", "/v", 404),
        ("POST", "/healthz", "", 405),
        ("OPTIONS", "/v1/decisions", "", 405),
    ],
)
def test_what_matches_no_route_needs_a_key_and_reaches_nothing(
    context, method, path, root_path, status
):
    async def answer(headers):
        app = RequestMiddleware(Response(), context, create_routes()[1])
        transport = httpx.ASGITransport(app, root_path=root_path)
        async with httpx.AsyncClient(transport=transport, headers=headers) as client:
            return (await client.request(method, f"http://localhost{path}")).status_code

    _, key = keys.create(context.db, keys.Role.SCORE, None)
    assert [asyncio.run(answer(headers)) for headers in ({}, bearer(key))] == [401, status]
