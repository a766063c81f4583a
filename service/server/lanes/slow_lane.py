"""The low-priority processes that answer everything but small scores, decisions and checks."""

import asyncio
import logging
import secrets
import socket
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Self

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service import logs
from service.errors import Unavailable
from service.runtime import processes
from service.server.app import create_routes
from service.server.lanes import relay
from service.server.lanes.background import GIL_SWITCH_SECONDS, slow_lane_tasks
from service.settings import Settings
from service.workflows.context import Context

log = logging.getLogger(__name__)

NICENESS = 5  # A lower CPU priority than the fast lane's, but higher than that of jobs.
# The events that a slow-lane process reports to its parent.
READY, JOB_QUEUED = "ready", "job queued"


class SlowLane:
    """A context manager that starts the slow-lane processes and restarts any that dies.

    The listening socket belongs to the parent, so requests wait in its backlog during a restart.
    """

    def __init__(self, context: Context, n_processes: int) -> None:
        self._context = context
        self._listener = socket.create_server((relay.LOOPBACK, 0), backlog=2048)
        self.address = relay.Address(self._listener.getsockname()[1], secrets.token_hex(32))
        self._stopping, self._starting = threading.Event(), threading.Lock()
        self._started = [Future[bool]() for _ in range(n_processes)]
        self._processes: dict[int, BaseProcess] = {}

    def __enter__(self) -> Self:
        for number in range(len(self._started)):
            threading.Thread(target=self._keep_running, args=(number,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._starting:
            self._stopping.set()
        for process in self._processes.values():
            process.kill()
        self._listener.close()

    def wait_until_warm(self) -> None:
        """Blocks until every process is ready. Raises if one dies while it is starting."""
        for started in self._started:
            if not started.result():
                raise Unavailable("interrupted", "A process of the API died as it was starting.")

    def _keep_running(self, number: int) -> None:
        started = self._started[number]
        while True:
            events, child_end = processes.SPAWN.Pipe(duplex=False)
            arguments = (self._context.settings, self._listener, self.address.secret, child_end)
            process = processes.SPAWN.Process(target=_serve, args=arguments, daemon=True)
            with self._starting, child_end:
                if self._stopping.is_set():
                    return None
                process.start()
                self._processes[number] = process
            with suppress(EOFError, OSError), events:
                while True:
                    if events.recv() == JOB_QUEUED:
                        self._context.wake_worker()
                    elif not started.done():
                        started.set_result(True)
            process.join()
            if not started.done():
                return started.set_result(False)
            if self._stopping.wait(1):
                return None
            log.warning("slow_lane_died", extra={"exit_code": process.exitcode})


def _serve(settings: Settings, listener: socket.socket, secret: str, events: Connection) -> None:
    """The main function of a slow-lane process."""
    processes.leave_stopping_to_parent()
    logs.configure(settings.log_level)
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    context, send_lock = Context(settings), threading.Lock()

    def notify_parent(event: str) -> None:
        with send_lock:
            events.send(event)

    async def run() -> None:
        app = partial(_answer, create_routes()[0], context)
        async with slow_lane_tasks(context, NICENESS):
            handle = partial(relay.answer, app, secret)
            server = await asyncio.start_server(handle, sock=listener, backlog=2048)
            notify_parent(READY)
            await server.serve_forever()

    context.wake_worker = partial(notify_parent, JOB_QUEUED)
    asyncio.run(run())


async def _answer(
    app: ASGIApp, context: Context, scope: Scope, receive: Receive, send: Send
) -> None:
    """Answers a request, and tells the fast lane of any model or deployment that has changed."""
    scope["context"], models, changes = context, context.models, context.models.changes
    logs.request_id.set(scope["request_id"])

    async def send_with_changes(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["changed"] = models.last_changed if models.changes != changes else None
        await send(message)

    try:
        await app(scope, receive, send_with_changes)
    except ConnectionError:
        pass
    except Exception as error:
        # The application has sent an error response if it still could. Otherwise the client's
        # connection is cut.
        log.warning("request_cut_short", extra={"error": type(error).__name__})
