"""Serves the application with uvicorn, in this process or in several."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from contextlib import nullcontext

import uvicorn
from starlette.types import ASGIApp

from service import logs
from service.api.prometheus import SHARED_FOLDER
from service.server.app import create_app
from service.server.connections import Connection
from service.server.lanes import relay
from service.server.lanes.background import GIL_SWITCH_SECONDS
from service.settings import Settings
from service.workflows.context import Context

SECONDS_TO_FINISH_REQUESTS = 5
# The environment variable that holds the slow lane's port and secret. uvicorn passes nothing but
# the environment to the processes that it starts.
SLOW_LANE = "_WOODLOT_SLOW_LANE"


def app_of_new_process() -> ASGIApp:
    """The application factory that uvicorn calls in each process, when there are several."""
    settings = Settings()
    logs.configure(settings.log_level)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    port, secret = os.environ[SLOW_LANE].split()
    return _app_of_this_process(Context(settings), relay.Address(int(port), secret))


def _app_of_this_process(context: Context, slow_lane: relay.Address) -> ASGIApp:
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    Connection.seconds = context.settings.stall_seconds
    return create_app(context, slow_lane)


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def serve(context: Context, slow_lane: relay.Address, host: str, port: int, processes: int) -> None:
    """Runs the fast lane in this many processes, and blocks until the server is stopped."""
    is_single_process = processes == 1
    with (
        nullcontext()
        if is_single_process
        else tempfile.TemporaryDirectory(prefix="woodlot-") as folder
    ):
        if folder:
            os.environ[SHARED_FOLDER] = folder
            os.environ[SLOW_LANE] = f"{slow_lane.port} {slow_lane.secret}"
        uvicorn.run(
            _app_of_this_process(context, slow_lane)
            if is_single_process
            else f"{__name__}:{app_of_new_process.__name__}",
            factory=not is_single_process,
            workers=processes,
            host=host,
            port=port,
            root_path=context.settings.root_path,
            # This is not based on httptools, which drops the body of a request that offers
            # `Upgrade: h2c`, as Java's HTTP client does.
            http=Connection,
            ws="none",
            access_log=False,
            log_config=None,
            server_header=False,
            proxy_headers=False,  # Nothing here depends on the client's address or scheme.
            timeout_keep_alive=context.settings.keep_alive_seconds,
            timeout_graceful_shutdown=SECONDS_TO_FINISH_REQUESTS,
            timeout_worker_healthcheck=60,
        )
