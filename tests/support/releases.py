"""The databases that each release left, and the form in which its answers are recorded."""

import gzip
import hashlib
import json
import sqlite3
from contextlib import closing

import psycopg

from tests.support.data import ROOT

RELEASES = ROOT / "tests/store/releases"


def engine_of(url):
    return "sqlite" if url.startswith("sqlite") else "postgres"


def send(api, request):
    """The answer: JSON and CSV whole, and a picture or page by its checksum."""
    response = api.request(**request)
    kind, status = response.headers["content-type"], {"status": response.status_code}
    if "json" in kind:
        return status | {"json": response.json()}
    if "csv" in kind:
        return status | {"csv": response.text}
    return status | {"sha256": hashlib.sha256(response.content).hexdigest()}


def unpacked(file):
    return gzip.decompress(file.read_bytes())


def recorded_answers(folder):
    return json.loads(unpacked(folder / "answers.json.gz"))


def restore(dump, url):
    script = unpacked(dump).decode()
    if engine_of(url) == "sqlite":
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(script)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(script)
