"""Serves the application with uvicorn, in this process or in several."""

import sys

import uvicorn
from fastapi import FastAPI

from service.api.app import create_app
from service.settings import Settings
from service.workflows.context import Context

GIL_SWITCH_SECONDS = 0.0005  # Python's default of 5 ms lets a busy thread stall every request.
SECONDS_TO_FINISH_REQUESTS = 5


def app_of_new_process() -> FastAPI:
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    return create_app(Context(Settings()))


def serve(context: Context, host: str, port: int, processes: int) -> None:
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    uvicorn.run(
        create_app(context) if processes == 1 else f"{__name__}:{app_of_new_process.__name__}",
        factory=processes > 1,
        workers=processes,
        host=host,
        port=port,
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=SECONDS_TO_FINISH_REQUESTS,
    )
