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
from service.api.app import create_app
from service.api.instruments import SHARED_FOLDER
from service.settings import Settings
from service.workflows.context import Context

GIL_SWITCH_SECONDS = 0.0005  # Python's default of 5 ms lets a busy thread stall every request.
SECONDS_TO_FINISH_REQUESTS = 5


def app_of_new_process() -> ASGIApp:
    settings = Settings()
    logs.configure(settings.log_level)
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    return create_app(Context(settings))


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def serve(context: Context, host: str, port: int, processes: int) -> None:
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    with (
        tempfile.TemporaryDirectory(prefix="woodlot-metrics-")
        if processes > 1
        else nullcontext() as folder
    ):
        os.environ.pop(SHARED_FOLDER, None)
        os.environ.update({SHARED_FOLDER: folder} if folder else {})
        uvicorn.run(
            f"{__name__}:{app_of_new_process.__name__}" if processes > 1 else create_app(context),
            factory=processes > 1,
            workers=processes,
            host=host,
            port=port,
            root_path=context.settings.root_path,
            # httptools drops the body of a request that offers `Upgrade: h2c`, as Java's do.
            http="zttp",
            access_log=False,
            log_config=None,
            server_header=False,
            proxy_headers=False,  # Nothing here depends on the client's address or scheme.
            timeout_keep_alive=context.settings.keep_alive_seconds,
            timeout_graceful_shutdown=SECONDS_TO_FINISH_REQUESTS,
            timeout_worker_healthcheck=60,
        )
