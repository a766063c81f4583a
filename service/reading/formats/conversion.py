"""Has a child process turn a file of typed values into delimited text. See `converters`.

On some damaged files the libraries abort, never end, or try to allocate all available memory, and
no `except` can catch that.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, Any

from service.errors import Invalid, remedy, suggest
from service.reading.formats import converters
from service.reading.formats.converters.output import Job
from service.reading.formats.signatures import Format
from service.reading.formats.unpacking import copy_within_limit, too_large
from service.reading.options import FileOptions, Limits

SPARE_MEMORY = 2**30  # The bytes that the converter may use on top of `Limits.expanded_bytes`.
# Its processor time: far more than any whole file needs, however well it is compressed.
LEAST_SECONDS, BYTES_A_SECOND = 60, 10_000
_ENVIRONMENT = {
    "PYTHONPATH": str(Path(__file__).parents[3]),  # Where this very package stands.
    # Every thread uses up part of the memory limit before it does any work.
    "POLARS_MAX_THREADS": "2",
    "OPENBLAS_NUM_THREADS": "1",
    "POLARS_IGNORE_TIMEZONE_PARSE_ERROR": "1",  # It has no name for a zone such as +05:30.
}


def to_tabbed_text(
    file: IO[bytes], kind: Format, target: IO[bytes], options: FileOptions, limits: Limits
) -> str | None:
    """Writes the cells to `target` as tab-separated UTF-8. Returns the sheet's name, if any."""
    job = Job(
        format=kind.name,
        converter=kind.converter,
        function=kind.function,
        decimal=options.decimal or ".",
        encoding=options.encoding,
        sheet=options.sheet,
        columns=limits.columns,
        memory=limits.expanded_bytes + SPARE_MEMORY,
        seconds=LEAST_SECONDS + file.seek(0, 2) // BYTES_A_SECOND,
    )
    command = [sys.executable, "-P", "-m", converters.__name__, json.dumps(job._asdict())]
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as error_output:
        file.seek(0)
        shutil.copyfileobj(file, source)
        source.seek(0)
        env, pipe = os.environ | _ENVIRONMENT, subprocess.PIPE
        with subprocess.Popen(
            command, stdin=source, stdout=pipe, stderr=error_output, env=env
        ) as child:
            assert child.stdout is not None
            try:
                announcement = json.loads(child.stdout.readline() or "{}")
                _raise_reported_problem(announcement, options, limits)
                copy_within_limit(child.stdout, target, limits)
                child.wait()
            finally:
                child.kill()
        if child.returncode:
            error_output.seek(0)
            if re.search(b"memory|cell limit", error_output.read(10_000).lower()):
                raise too_large(limits, "is damaged, or unpacks")
            detail = f"The {kind.title} file is damaged, cut short or holds no table. "
            raise Invalid("unreadable_file", detail + "Save it again, or as CSV.")
    sheet: str | None = announcement.get("sheet")
    return sheet


def _raise_reported_problem(
    announcement: dict[str, Any], options: FileOptions, limits: Limits
) -> None:
    if refusal := announcement.get("refusal"):
        raise Invalid.at(*refusal)
    if tables := announcement.get("ambiguous_sheet"):
        detail = f"The sheets {tables[0]!r} and {tables[1]!r} both hold a table. "
        raise Invalid.at(
            "ambiguous_sheet", detail + "Choose one with the option `sheet`."
        ).offering(
            *(remedy(f"Read the sheet {name}", sheet=name) for name in announcement["sheets"])
        )
    if width := announcement.get("too_many_columns"):
        raise limits.too_many_columns(width)
    if (names := announcement.get("unknown_sheet")) is not None:
        requested = (options.sheet or "")[:100]
        raise Invalid(
            "unknown_sheet", f"There is no sheet {requested!r}. {suggest(requested, names)}"
        )
