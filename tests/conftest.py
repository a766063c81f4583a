import os

# Before numba is imported, here and in every process that a test starts.
os.environ["NUMBA_BOUNDSCHECK"] = "1"

import hypothesis
import pytest

from service.settings import Settings
from service.workflows.context import Context
from tests.support.browser import chromium
from tests.support.data import NoPublicData
from tests.support.server import Server, fresh_database

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="fail a skipped test, unless it needs a public file and ../shared/data does not exist",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        if not (call.excinfo and call.excinfo.errisinstance(NoPublicData)):
            report.outcome = "failed"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.skipped and collector.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture
def database_url(tmp_path):
    with fresh_database(tmp_path) as url:
        yield url


@pytest.fixture
def context(database_url):
    """The workflows' view of a new database, in this process."""
    context = Context(Settings(database_url=database_url))
    context.migrate()
    yield context
    context.db.close()


@pytest.fixture
def start_server(database_url, tmp_path):
    """Starts servers or workers of a test's own, all on one new database."""
    started = []

    def start(*arguments, **settings):
        started.append(Server(database_url, tmp_path, *arguments, **settings))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One `woodlot serve --demo`, shared by the tests that do not disturb it."""
    folder = tmp_path_factory.mktemp("server")
    with fresh_database(folder) as url:
        running = Server(url, folder, "serve", "--demo")
        yield running
        running.stop()
        assert '"level":"error"' not in running.log
        assert "Traceback" not in running.log


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="session")
def api(server):
    return server.api
