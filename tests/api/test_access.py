import httpx
import pytest

from tests.support.server import refused, woodlot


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


def test_with_a_key_only_the_checks_and_docs_are_open(start_server):
    server = start_server("serve", "--no-worker", api_key="open sesame")
    with httpx.Client(base_url=server.url, trust_env=False) as stranger:
        refused(stranger.get("/v1/datasets"), 401, "unauthenticated")
        wrong = {"authorization": "Bearer open"}
        refused(stranger.get("/v1/datasets", headers=wrong), 401, "unauthenticated")
        assert all(stranger.get(path).is_success for path in ("/healthz", "/docs", "/openapi.json"))
    assert server.api.get("/v1/datasets").is_success
