"""Turns gzip, xlsx and Parquet into plain files, within the limit on what they unpack to.

Workbooks and Parquet are decoded in a process of their own: their libraries answer some damaged
files by aborting, or by asking for all the memory there is, and no `except` can catch that.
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

CONVERTER_MEMORY = 2**30  # What the converter may use for itself, beyond the limit.


def _too_large(limits: Limits, what: str = "unpacks") -> TooLarge:
    return TooLarge(
        "expanded_too_large",
        f"The file {what} to over {limits.expanded_bytes:,} bytes (WOODLOT_MAX_EXPANDED_BYTES). "
        "Send fewer rows or columns, and no stray cells far from the table.",
    )


def _copy(source: Any, target: IO[bytes], limits: Limits) -> None:
    while block := source.read(2**20):
        target.write(block)
        if target.tell() > limits.expanded_bytes:
            raise _too_large(limits)


def gunzip(packed: IO[bytes], target: IO[bytes], limits: Limits) -> None:
    try:
        with gzip.open(packed) as source:
            _copy(source, target, limits)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Invalid("unreadable_file", "The gzip file is damaged or cut short.") from None


def to_tabbed_text(
    file: IO[bytes],
    kind: Literal["xlsx", "parquet"],
    target: IO[bytes],
    options: FileOptions,
    limits: Limits,
) -> str | None:
    """Writes the cells to `target` in UTF-8, and returns the name of the sheet if there is one."""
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
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as complaints:
        file.seek(0)
        shutil.copyfileobj(file, source)
        source.seek(0)
        # Each of polars' threads takes its share of the memory limit before it does any work.
        env = os.environ | {"POLARS_MAX_THREADS": "2"}
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, stdin=source, stdout=pipe, stderr=complaints, env=env
        ) as child:
            assert child.stdout is not None
            try:
                facts = json.loads(child.stdout.readline() or "{}")
                _refuse_as_told(facts, options)
                _copy(child.stdout, target, limits)
                child.wait()
            finally:
                child.kill()
        if child.returncode:
            complaints.seek(0)
            if re.search(b"memory|cell limit", complaints.read(10_000).lower()):
                raise _too_large(limits, "is damaged, or unpacks")
            raise damaged
    sheet: str | None = facts.get("sheet")
    return sheet


def _refuse_as_told(facts: dict[str, Any], options: FileOptions) -> None:
    if (name := facts.get("unreadable_column")) is not None:
        detail = f"Column {name!r} holds something other than numbers, text or dates. Drop it."
        raise Invalid.at("unreadable_column", detail, column=name)
    if (names := facts.get("unknown_sheet")) is not None:
        wanted = (options.sheet or "")[:100]
        raise Invalid("unknown_sheet", f"There is no sheet {wanted!r}. {suggest(wanted, names)}")
    if names := facts.get("ambiguous_sheet"):
        detail = f"The sheets {names[0]!r} and {names[1]!r} both hold a table. Choose one with the "
        raise Invalid("ambiguous_sheet", detail + "option `sheet`.")
