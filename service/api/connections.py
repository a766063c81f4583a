"""Drops a client that stalls in the middle of a request or of an answer. uvicorn waits for ever."""

import asyncio
from typing import Any

from uvicorn.protocols.http.zttp_impl import ZttpProtocol

from service.api.problems import problem, problem_response
from service.settings import Settings

LEAST_BYTES = 1024  # In the whole of the time allowed, so that a drip does not count as headway.
LOOKS = 4


class Connection(ZttpProtocol):
    """Looks now and then, since a timer for each request would cost more than scoring a row."""

    seconds = Settings.model_fields["stall_seconds"].default

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._received, self._idle_looks = 0, 0
        self._waiting_since: tuple[Any, int, int] | None = None
        self._timer = self.loop.call_later(self.seconds / LOOKS, self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)

    def _look(self) -> None:
        self._timer = self.loop.call_later(self.seconds / LOOKS, self._look)
        now = (self.cycle, self._received, self.transport.get_write_buffer_size())
        then, is_waiting = self._waiting_since, self._waits_for_client()
        if not is_waiting or then is None or _has_moved(then, now):
            self._waiting_since, self._idle_looks = now if is_waiting else None, 0
        elif (looks := self._idle_looks + 1) < LOOKS:
            self._idle_looks = looks
        else:
            self._drop()

    def _waits_for_client(self) -> bool:
        cycle = self.cycle
        if self.transport.get_write_buffer_size():
            return True
        if cycle is None or cycle.response_complete:  # Between requests, keep-alive has its timer.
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


def _has_moved(then: tuple[Any, int, int], now: tuple[Any, int, int]) -> bool:
    return now[0] is not then[0] or now[1] - then[1] >= LEAST_BYTES or now[2] != then[2]
