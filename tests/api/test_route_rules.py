import pytest
from fastapi import APIRouter

from service.api.route_rules import RouteTable
from service.server.app import create_routes
from service.workflows.keys import Role


def test_a_route_that_declares_no_rules_stops_the_start():
    router = APIRouter()
    router.get("/secrets")(lambda: None)
    with pytest.raises(TypeError, match="/secrets"):
        RouteTable(router.routes)


def test_no_route_is_hidden_behind_one_with_other_rules():
    _, table = create_routes()
    assert len(table.routes) > 60
    for route in table.routes:
        for method in set(route.methods or ()) - {"HEAD"}:
            assert table.find(method, route.path) is route


def test_only_an_admin_may_call_what_does_not_name_a_role():
    _, table = create_routes()
    rules = table.find("DELETE", "/v1/models/any").rules
    assert [role for role in Role if rules.allows(role)] == [Role.ADMIN]


@pytest.mark.parametrize(
    ("method", "path", "status", "field"),
    [
        ("POST", "/v2/repository/index", 404, "error"),
        ("GET", "/invocations", 405, "error_code"),
        ("GET", "/v1/nothing", 404, "detail"),
    ],
)
def test_a_wrong_path_or_method_fails_in_its_protocols_form(api, method, path, status, field):
    response = api.request(method, path)
    assert (response.status_code, field in response.json()) == (status, True)
