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
from starlette.routing import BaseRoute

from service.workflows.keys import Role

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
PUBLIC: Final = "public"
"""In place of a role: the route needs no key."""


class Lane(Enum):
    """Which of the API's processes answers. See `lanes`."""

    SLOW = auto()
    FAST = auto()  # Its work is always small.
    FAST_IF_SMALL = auto()  # Its work is small if its body is.


class ErrorForm(Protocol):
    """Another protocol's error body, which its routes give in place of a problem document."""

    @classmethod
    def of(cls, status: int, detail: str) -> BaseModel: ...


class RouteRules(NamedTuple):
    """See `route_rules`."""

    roles: frozenset[str]
    lane: Lane = Lane.SLOW
    log_level: int = logging.INFO
    error_form: type[ErrorForm] | None = None

    @property
    def is_public(self) -> bool:
        return PUBLIC in self.roles

    def allows(self, role: Role) -> bool:
        return role == Role.ADMIN or role in self.roles


_declared: dict[Callable[..., Any], RouteRules] = {}


def route_rules(
    role: Role | Literal["public"],
    *more_roles: Role,
    lane: Lane = Lane.SLOW,
    log_level: int = logging.INFO,
    error_form: type[ErrorForm] | None = None,
) -> Callable[[Endpoint], Endpoint]:
    """Declares an endpoint's rules. It goes under the router's decorator.

    An admin key may call every route, and other keys only those that name their role. A request
    that succeeds is logged only if `log_level` is on; one that fails, always.
    """

    def declare(endpoint: Endpoint) -> Endpoint:
        _declared[endpoint] = RouteRules(
            frozenset([role, *more_roles]), lane, log_level, error_form
        )
        return endpoint

    return declare


class Route(NamedTuple):
    """A route as the middleware knows it."""

    path: str  # With its placeholders, as in `/v1/models/{model}`.
    methods: Collection[str] | None  # None is any.
    pattern: re.Pattern[str]
    endpoint: Callable[..., Any] | None
    rules: RouteRules


NO_ROUTE = Route("other", None, re.compile(""), None, RouteRules(frozenset(Role)))
"""Stands for a request that will get a 404 or a 405. Any key may learn that much."""


class RouteTable:
    """Every route with its rules, in the order in which FastAPI tries them."""

    def __init__(self, ours: Iterable[BaseRoute], public: Iterable[BaseRoute] = ()) -> None:
        """`public` is for the routes that FastAPI adds itself, which serve the docs."""
        self.routes = [_route(route, RouteRules(frozenset([PUBLIC]))) for route in public]
        self.routes += [_route(route, _rules_of(route)) for route in ours]

    def find(self, method: str, path: str) -> Route:
        for route in self.routes:
            if (route.methods is None or method in route.methods) and route.pattern.match(path):
                return route
        return NO_ROUTE._replace(rules=self._rules_near(path))

    def _rules_near(self, path: str) -> RouteRules:
        """A wrong method, or a wrong path under `/v2`, still fails as its neighbours would."""
        top = "/" + path[1:].partition("/")[0]
        near = next((r for p in (path, top) for r in self.routes if r.pattern.match(p)), NO_ROUTE)
        roles = near.rules.roles if near.rules.is_public else NO_ROUTE.rules.roles
        return RouteRules(roles, error_form=near.rules.error_form)


def _rules_of(route: Any) -> RouteRules:
    if route.endpoint not in _declared:
        raise TypeError(f"The route {route.path} must declare its `route_rules`.")
    return _declared[route.endpoint]


def _route(route: Any, rules: RouteRules) -> Route:
    # The mount of static files has neither methods nor an endpoint.
    methods, endpoint = (getattr(route, name, None) for name in ("methods", "endpoint"))
    return Route(route.path, methods, route.path_regex, endpoint, rules)
