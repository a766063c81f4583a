"""Log lines as JSON. They hold ids, routes and code locations, never a value that a user sent."""

import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class JsonFormatter(logging.Formatter):
    """Formats a record as one line of JSON: its message as `action`, plus any `extra` fields."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            # Only the first line is kept: the rest of a database error may quote a row.
            "action": record.getMessage().strip().partition("\n")[0],
        }
        if current := request_id.get():
            line["request_id"] = current
        line |= {
            name: value for name, value in vars(record).items() if name not in _STANDARD_ATTRIBUTES
        }
        # The exception's message is left out, since it may quote a user's value.
        if record.exc_info and record.exc_info[0]:
            frames = traceback.extract_tb(record.exc_info[2])
            line["exception"] = record.exc_info[0].__name__
            line["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return orjson.dumps(line, default=str).decode()


def configure(level: str) -> None:
    """Logs JSON to standard error: Woodlot's records from `level`, and others' from warning."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("service").setLevel(level.upper())
    # Java's client offers an HTTP/2 upgrade with every request. Declining it deserves no warning.
    declined = ("Unsupported upgrade request", "No supported WebSocket library")
    logging.getLogger("uvicorn.error").addFilter(lambda r: not str(r.msg).startswith(declined))
    # DBOS adds a plain handler of its own unless it finds one.
    logging.getLogger("dbos").handlers = [handler]
    logging.getLogger("dbos").propagate = False
