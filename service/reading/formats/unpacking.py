"""Takes a file out of gzip or zip, within the limit on its unpacked size."""

import gzip
import re
import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from typing import IO, Any, Literal, NamedTuple

from service.errors import Invalid, TooLarge, as_refusal, listed, remedy, suggest
from service.reading.formats.signatures import (
    GZIP,
    ODS,
    XLSX,
    ZIP,
    Format,
    format_of,
    start_of,
    unsupported,
)
from service.reading.options import Limits

MOST_LAYERS = 3  # As in a workbook, which is itself a zip, inside a zip that was sent with gzip.
# What stands beside the table in a zip: folders, the system's own files, and documentation.
_NOT_A_TABLE = re.compile(
    r"(?i)/$|(^|/)(\.|~\$|__macosx/|read_?me\b|licen[cs]e\b|thumbs\.db|desktop\.ini)"
    r"|\.(md|pdf|docx?|rtf|html?|names|png|jpe?g|sas7bcat)$"
)
# What zipfile and the decompressors raise for a damaged file.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError)


class Unpacked(NamedTuple):
    """The innermost file, its format or None for delimited text, and how it was packed."""

    file: IO[bytes]
    format: Format | None
    compression: Literal["gzip", "zip"] | None
    member: str | None  # Its name in a zip.


def unpack(file: IO[bytes], member: str | None, limits: Limits, stack: ExitStack) -> Unpacked:
    """Finds the table's file, which `member` names if a zip has several. `stack` closes it."""
    compression: Literal["gzip", "zip"] | None = None
    name = None
    for _ in range(MOST_LAYERS):
        if not (start := start_of(file)).startswith((GZIP, ZIP)):
            break
        layer: Literal["gzip", "zip"] = "gzip" if start.startswith(GZIP) else "zip"
        try:
            if layer == "gzip":
                source: Any = stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb"))
            else:
                archive = stack.enter_context(zipfile.ZipFile(file))
                if workbook := _workbook_format(archive, limits):
                    return Unpacked(file, workbook, compression, name)
                entry = _table_in(archive, member, limits)
                source, name = stack.enter_context(archive.open(entry)), entry.filename
            file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            copy_within_limit(source, file, limits)
        except _DAMAGE as error:
            if as_refusal(error):  # The disk is full.
                raise
            what = "zip or xlsx" if layer == "zip" else layer
            detail = f"The {what} file is damaged or cut short, or is packed in an unusual way."
            raise Invalid("unreadable_file", detail) from None
        compression = compression or layer
    return Unpacked(file, format_of(start_of(file)), compression, name)


def _workbook_format(archive: zipfile.ZipFile, limits: Limits) -> Format | None:
    """The format of a zip that is really a workbook. Refuses other documents of that kind."""
    names = archive.namelist()
    if "[Content_Types].xml" in names or any(name.startswith("xl/workbook.") for name in names):
        if any(name.startswith(("word/", "ppt/")) for name in names):
            raise unsupported("a Word or PowerPoint document")
        found = XLSX
    elif "mimetype" in names and "content.xml" in names:
        found = ODS
    elif "Index/Document.iwa" in names:
        raise unsupported("an Apple Numbers document")
    else:
        return None
    if sum(entry.file_size for entry in archive.infolist()) > limits.expanded_bytes:
        raise too_large(limits)
    return found


def _table_in(archive: zipfile.ZipFile, member: str | None, limits: Limits) -> zipfile.ZipInfo:
    tables = [name for name in archive.namelist() if not _NOT_A_TABLE.search(name)]
    if member is not None and member not in (names := archive.namelist()):
        detail = f"The zip archive has no file {member[:100]!r}. {suggest(member, names[:1000])}"
        raise Invalid("unknown_member", detail)
    if member is None and not tables:
        detail = f"The zip archive holds no table, only {listed(archive.namelist())}. "
        raise Invalid("unreadable_file", detail + "If one is a table, name it in `member`.")
    if member is None and len(tables) > 1:
        detail = f"The zip archive holds several files: {listed(tables)}. "
        raise Invalid("ambiguous_member", detail + "Choose one with the option `member`.").offering(
            *(remedy(f"Read {name[-60:]}", member=name) for name in tables)
        )
    entry = archive.getinfo(member or tables[0])
    if entry.flag_bits & 1:
        raise Invalid("unreadable_file", "The zip archive has a password. Send it without one.")
    if entry.file_size > limits.expanded_bytes:
        raise too_large(limits)
    # zipfile would expand a small piece of these to gigabytes at once.
    if entry.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        raise unsupported("a zip archive packed with bzip2 or LZMA", "Pack it in the usual way.")
    return entry


def too_large(limits: Limits, what: str = "unpacks") -> TooLarge:
    """The refusal of a file that unpacks to more than the limit."""
    return TooLarge(
        "expanded_too_large",
        f"The file {what} to over {limits.expanded_bytes:,} bytes (WOODLOT_MAX_EXPANDED_BYTES). "
        "Send fewer rows or columns, and no stray cells far from the table.",
    )


def copy_within_limit(source: Any, target: IO[bytes], limits: Limits) -> None:
    """Copies a stream, and refuses it once it passes the limit."""
    while block := source.read(2**20):
        target.write(block)
        if target.tell() > limits.expanded_bytes:
            raise too_large(limits)
