"""What each route declares about itself: who may call it, its lane, its logging and its errors.

The middleware finds a request's rules before FastAPI sees it. A route that declares none stops the
service from starting, so none can be open by accident.
"""

import logging
import re
from collections.abc import Callable, Collection, Iterable
from enum import Enum, auto
from typing import Any, Final, Literal, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import BaseRoute

from service.workflows.keys import Role

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
PUBLIC: Final = "public"
"""In place of a role: the route needs no key."""


class Lane(Enum):
    """Which of the API's processes answers. See `server.lanes`."""

    SLOW = auto()
    FAST = auto()  # The route's work is always small.
    FAST_IF_SMALL = auto()  # The route's work is small if the request's body is.


class ErrorForm(Protocol):
    """The error body of another protocol, which its routes return instead of a `Problem`."""

    @classmethod
    def of(cls, status: int, detail: str) -> BaseModel: ...


class RouteRules(NamedTuple):
    """What one route has declared with the `route_rules` decorator."""

    roles: frozenset[str]
    lane: Lane = Lane.SLOW
    log_level: int = logging.INFO
    error_form: type[ErrorForm] | None = None
    # Given by the console's routes: it makes a page of a request's scope and its `Problem`.
    error_page: Callable[..., Response] | None = None

    @property
    def is_public(self) -> bool:
        return PUBLIC in self.roles

    def allows(self, role: Role) -> bool:
        """Whether a key with this role may call the route."""
        return role == Role.ADMIN or role in self.roles


_declared: dict[Callable[..., Any], RouteRules] = {}


def route_rules(
    role: Role | Literal["public"],
    *more_roles: Role,
    lane: Lane = Lane.SLOW,
    log_level: int = logging.INFO,
    error_form: type[ErrorForm] | None = None,
    error_page: Callable[..., Response] | None = None,
) -> Callable[[Endpoint], Endpoint]:
    """Declares an endpoint's rules. Put it below the router's decorator.

    An admin key may call every route, and other keys only those that name their role. A successful
    request is logged only if `log_level` is enabled. A failed one is always logged.
    """

    def declare(endpoint: Endpoint) -> Endpoint:
        _declared[endpoint] = RouteRules(
            frozenset([role, *more_roles]), lane, log_level, error_form, error_page
        )
        return endpoint

    return declare


class Route(NamedTuple):
    """A route as the middleware knows it."""

    path: str  # With its placeholders, as in `/v1/models/{model}`.
    methods: Collection[str] | None  # None matches any method.
    pattern: re.Pattern[str]
    endpoint: Callable[..., Any] | None
    rules: RouteRules


NO_ROUTE = Route("other", None, re.compile(""), None, RouteRules(frozenset(Role)))
"""Stands for a request that matches no route. Any valid key may learn that much."""


class RouteTable:
    """Every route with its rules, in the order in which FastAPI tries them."""

    def __init__(self, ours: Iterable[BaseRoute], public: Iterable[BaseRoute] = ()) -> None:
        """`public` is for the routes that FastAPI adds itself, which serve the docs."""
        self.routes = [_route(route, RouteRules(frozenset([PUBLIC]))) for route in public]
        self.routes += [_route(route, _rules_of(route)) for route in ours]

    def find(self, method: str, path: str) -> Route:
        """The first route that matches, or a copy of `NO_ROUTE` if none does."""
        method = "GET" if method == "HEAD" else method  # FastAPI answers HEAD by running the GET.
        for route in self.routes:
            if (route.methods is None or method in route.methods) and route.pattern.match(path):
                return route
        # A wrong method, or a wrong path under `/v2` or `/ui`, fails as the routes near it do.
        near = self._at(path) or self._at("/" + path[1:].partition("/")[0]) or [NO_ROUTE]
        form, page = near[0].rules.error_form, near[0].rules.error_page
        return NO_ROUTE._replace(rules=NO_ROUTE.rules._replace(error_form=form, error_page=page))

    def refusal(self, path: str) -> HTTPException:
        """The 404 or 405 for a request that matches no route.

        FastAPI never sees such a request. If it did, and matched more than this table does, the
        route would run under the wrong rules.
        """
        methods = {method for route in self._at(path) for method in route.methods or ()}
        if not methods:
            return HTTPException(404)
        methods |= {"HEAD"} if "GET" in methods else set()
        return HTTPException(405, headers={"Allow": ", ".join(sorted(methods))})

    def _at(self, path: str) -> list[Route]:
        return [route for route in self.routes if route.pattern.match(path)]


def _rules_of(route: Any) -> RouteRules:
    if route.endpoint not in _declared:
        raise TypeError(f"The route {route.path} must declare its `route_rules`.")
    return _declared[route.endpoint]


def _route(route: Any, rules: RouteRules) -> Route:
    # The mount of static files has neither methods nor an endpoint.
    methods, endpoint = (getattr(route, name, None) for name in ("methods", "endpoint"))
    return Route(route.path, methods, route.path_regex, endpoint, rules)
