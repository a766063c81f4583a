"""Writes a request to the API as a curl command, in which users' text stays text."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def address(*parts: object, **query: Any) -> str:
    """A path of these parts, with the query parameters that have a value."""
    path = "".join(f"/{quote(str(part), safe='')}" for part in parts)
    sent = {
        name: json.dumps(value) if isinstance(value, bool) else value
        for name, value in query.items()
        if value not in (None, "", [])
    }
    return f"{path}?{urlencode(sent, doseq=True)}" if sent else path


class Call(NamedTuple):
    """One request to the API."""

    path: str  # With its query.
    method: str = "GET"
    body: Mapping[str, Any] | None = None
    filename: str | None = None  # Of the file that it sends.

    def command(self, origin: str, needs_key: bool) -> str:
        """The command line. A key is never written out: it is taken from the environment."""
        words = ["curl", shlex.quote(origin + self.path)]
        sends_something = self.body is not None or self.filename is not None
        if self.method != ("POST" if sends_something else "GET"):
            words.insert(1, f"-X {self.method}")
        if needs_key:
            words.append('-H "Authorization: Bearer $WOODLOT_API_KEY"')
        if self.body is not None:
            text = json.dumps(self.body, ensure_ascii=False)
            escaped = _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
            words += ["--json", shlex.quote(escaped)]
        if self.filename is not None:
            words += ["-F", shlex.quote(f"file=@{_for_curl(self.filename)}")]
        return " ".join(words)


def _for_curl(filename: str) -> str:
    """Quotes a file's name unless it is plain, since curl gives `;` and `,` meanings of its own."""
    filename = _CONTROL.sub("", filename)
    return (
        filename if re.fullmatch(r"[\w.-]+", filename) else json.dumps(filename, ensure_ascii=False)
    )


def get(*parts: object, **query: Any) -> Call:
    """A GET of a path under /v1."""
    return Call(address("v1", *parts, **query))


def send(method: str, *parts: object, body: Mapping[str, Any] | None = None, **query: Any) -> Call:
    """Any other request for a path under /v1."""
    return Call(address("v1", *parts, **query), method, body)


def upload(filename: str | None, *parts: object, **query: Any) -> Call:
    """A POST of a file to a path under /v1."""
    return Call(address("v1", *parts, **query), "POST", filename=filename or "file")
