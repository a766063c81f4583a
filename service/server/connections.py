"""Drops a client that stalls while sending a request or reading a response.

uvicorn by itself would wait for such a client for ever.
"""

import asyncio
from typing import Any

from uvicorn.protocols.http.zttp_impl import ZttpProtocol

from service.api.problems import problem, problem_response
from service.settings import Settings

# A client must send this much within the stall timeout, so that a trickle is not progress.
LEAST_BYTES = 1024
# How many times a connection is checked within one stall timeout.
CHECKS_PER_TIMEOUT = 4


class Connection(ZttpProtocol):
    """uvicorn's HTTP protocol, with a periodic check for a stalled client.

    The check is periodic because a timer for each request would cost more than scoring a row.
    """

    seconds = Settings.model_fields["stall_seconds"].default

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._received, self._idle_checks = 0, 0
        self._waiting_since: tuple[Any, int, int] | None = None
        self._timer = self.loop.call_later(self.seconds / CHECKS_PER_TIMEOUT, self._check_progress)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)

    def _check_progress(self) -> None:
        self._timer = self.loop.call_later(self.seconds / CHECKS_PER_TIMEOUT, self._check_progress)
        snapshot = (self.cycle, self._received, self.transport.get_write_buffer_size())
        earlier, is_waiting = self._waiting_since, self._waits_for_client()
        if not is_waiting or earlier is None or _has_progressed(earlier, snapshot):
            self._waiting_since, self._idle_checks = snapshot if is_waiting else None, 0
        elif (n_checks := self._idle_checks + 1) < CHECKS_PER_TIMEOUT:
            self._idle_checks = n_checks
        else:
            self._drop()

    def _waits_for_client(self) -> bool:
        cycle = self.cycle
        if self.transport.get_write_buffer_size():
            return True
        # Between requests, uvicorn's keep-alive timer closes an idle connection.
        if cycle is None or cycle.response_complete:
            return self.timeout_keep_alive_task is None
        return cycle.more_body and not (cycle.waiting_for_100_continue or self.flow.read_paused)

    def _drop(self) -> None:
        if self._received and not (self.cycle and self.cycle.response_started):
            detail = f"The request stalled for {self.seconds:g} s (WOODLOT_STALL_SECONDS)."
            answer = problem_response(problem(408, "stalled", detail))
            headers = [*answer.raw_headers, (b"connection", b"close")]
            head = b"".join(b"%s: %s\r\n" % header for header in headers)
            self.transport.write(b"HTTP/1.1 408 Request Timeout\r\n%s\r\n%s" % (head, answer.body))
        self.transport.abort()


def _has_progressed(earlier: tuple[Any, int, int], later: tuple[Any, int, int]) -> bool:
    """Compares two snapshots of (current request, bytes received, bytes waiting to be sent)."""
    return (
        later[0] is not earlier[0] or later[1] - earlier[1] >= LEAST_BYTES or later[2] != earlier[2]
    )
