"""Turns gzip, xlsx and Parquet into plain files, within the limit on their unpacked size.

Workbooks and Parquet are decoded in a child process. On some damaged files their libraries abort,
or try to allocate all available memory, and no `except` can catch that.
"""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
import zlib
from typing import IO, Any, Literal

from service.errors import Invalid, TooLarge, suggest
from service.reading.formats import converter
from service.reading.options import FileOptions, Limits

CONVERTER_MEMORY = 2**30  # The bytes that the converter may use on top of `Limits.expanded_bytes`.


def _too_large(limits: Limits, what: str = "unpacks") -> TooLarge:
    return TooLarge(
        "expanded_too_large",
        f"The file {what} to over {limits.expanded_bytes:,} bytes (WOODLOT_MAX_EXPANDED_BYTES). "
        "Send fewer rows or columns, and no stray cells far from the table.",
    )


def _copy_within_limit(source: Any, target: IO[bytes], limits: Limits) -> None:
    while block := source.read(2**20):
        target.write(block)
        if target.tell() > limits.expanded_bytes:
            raise _too_large(limits)


def gunzip(packed: IO[bytes], target: IO[bytes], limits: Limits) -> None:
    """Decompresses into `target`. Refuses a file that is damaged or unpacks to too much."""
    try:
        with gzip.open(packed) as source:
            _copy_within_limit(source, target, limits)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Invalid("unreadable_file", "The gzip file is damaged or cut short.") from None


def to_tabbed_text(
    file: IO[bytes],
    kind: Literal["xlsx", "parquet"],
    target: IO[bytes],
    options: FileOptions,
    limits: Limits,
) -> str | None:
    """Writes the cells to `target` as tab-separated UTF-8. Returns the sheet's name, if any."""
    damaged = Invalid(
        "unreadable_file",
        "The Parquet file is damaged."
        if kind == "parquet"
        else "The file is a zip archive, but not a readable xlsx workbook. Save it as CSV or xlsx.",
    )
    if kind == "xlsx":
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > limits.expanded_bytes:
                    raise _too_large(limits)
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
            raise damaged from None
    job = {
        "format": kind,
        "decimal": options.decimal or ".",
        "sheet": options.sheet,
        "memory": limits.expanded_bytes + CONVERTER_MEMORY,
    }
    command = [sys.executable, "-P", converter.__file__, json.dumps(job)]
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as error_output:
        file.seek(0)
        shutil.copyfileobj(file, source)
        source.seek(0)
        # Every polars thread uses up part of the memory limit before it does any work.
        env = os.environ | {"POLARS_MAX_THREADS": "2"}
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, stdin=source, stdout=pipe, stderr=error_output, env=env
        ) as child:
            assert child.stdout is not None
            try:
                announcement = json.loads(child.stdout.readline() or "{}")
                _raise_reported_problem(announcement, options)
                _copy_within_limit(child.stdout, target, limits)
                child.wait()
            finally:
                child.kill()
        if child.returncode:
            error_output.seek(0)
            if re.search(b"memory|cell limit", error_output.read(10_000).lower()):
                raise _too_large(limits, "is damaged, or unpacks")
            raise damaged
    sheet: str | None = announcement.get("sheet")
    return sheet


def _raise_reported_problem(announcement: dict[str, Any], options: FileOptions) -> None:
    if (name := announcement.get("unreadable_column")) is not None:
        detail = f"Column {name!r} holds something other than numbers, text or dates. Drop it."
        raise Invalid.at("unreadable_column", detail, column=name)
    if (names := announcement.get("unknown_sheet")) is not None:
        requested = (options.sheet or "")[:100]
        raise Invalid(
            "unknown_sheet", f"There is no sheet {requested!r}. {suggest(requested, names)}"
        )
    if names := announcement.get("ambiguous_sheet"):
        detail = f"The sheets {names[0]!r} and {names[1]!r} both hold a table. Choose one with the "
        raise Invalid("ambiguous_sheet", detail + "option `sheet`.")
