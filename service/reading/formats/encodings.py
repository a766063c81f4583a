"""Asks chardet for a text file's encoding, and refuses an answer that is in doubt."""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import chardet
from chardet import EncodingEra

from service.errors import Invalid, Remedy, remedy

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le")
WESTERN = "cp1252"
# Code pages that files hardly have any more, but that would often rival the right one.
RARE = (
    "mac-latin2 mac-cyrillic mac-greek mac-iceland mac-turkish cp437 cp720 cp737 cp775 cp855 cp856 "
    "cp857 cp858 cp860 cp861 cp862 cp863 cp864 cp865 cp869 iso8859-3 iso8859-4 iso8859-10 "
    "iso8859-14 iso8859-16"
)
ANY_USUAL: dict[str, Any] = {
    "encoding_era": EncodingEra.ALL & ~EncodingEra.MAINFRAME & ~EncodingEra.LEGACY_REGIONAL,
    "exclude_encodings": RARE.split(),
}
# How many times the confidence of the best other reading an answer needs. Western files are the
# commonest and show the fewest letters, so they need less.
LEAD, WESTERN_LEAD = 2.0, 1.1
# Windows-1252's euro, dash, hard space, pound, yen and degree signs, standing apart from any word.
# They show no language, and chardet would take them for Cyrillic letters.
_SIGNS = re.compile(rb"(?<![A-Za-z\x80-\xff])[\x80\x96\xa0\xa3\xa5\xb0]+(?![A-Za-z\x80-\xff])")
_FOREIGN_WORD = re.compile(r"[A-Za-z]{0,15}[^\x00-\x7f](?:[A-Za-z]|[^\x00-\x7f]){0,15}")
_UTF8_ACCENT = re.compile(
    rb"[A-Za-z]\xc3[\x80-\xbf]|\xc3[\x80-\xbf][A-Za-z]"
)  # Would read as "KÃ¶ln".


def detect_encoding(block: bytes, code_pages: Sequence[str]) -> str:
    """The encoding of these lines: Unicode, or one of `code_pages`, or any if none is given."""
    sample = block
    if b"\0" not in block:
        # Digits and repeated values would drown out the few letters that reveal the encoding, so
        # chardet is shown only the cells that are not ASCII, once each.
        cells = dict.fromkeys(
            re.split(rb"[\t\n\r,;]", block if code_pages else _SIGNS.sub(b"", block))
        )
        sample = b"".join(b" %s " % cell for cell in cells if not cell.isascii())
    if not sample:
        return "utf-8" if block.isascii() else WESTERN
    only = code_pages[0] if len(code_pages) == 1 else None  # It may be one that chardet lacks.
    among = {"include_encodings": [*UNICODE, *(() if only else code_pages)]}
    best, *others = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample) + 1,
        no_match_encoding=None,
        compat_names=False,
        prefer_superset=True,
        **(among if code_pages else ANY_USUAL),
    )
    if (name := best["encoding"] or only) is None:
        raise Invalid(
            "unreadable_file",
            "The file is not text in a usual encoding, nor in another format that Woodlot knows. "
            "Save it as CSV in UTF-8, or name its encoding with the option `encoding`.",
        )
    text = _decoded(sample, name)
    is_western = text == _decoded(sample, WESTERN)
    if is_western and not code_pages and _UTF8_ACCENT.search(sample):
        raise Invalid(
            "wrong_encoding",
            f"Some of the file is UTF-8 and some {WESTERN}, as when two files are joined. Save "
            "them in one encoding, or name the one to use in `encoding`.",
        )
    lead = WESTERN_LEAD if is_western else LEAD
    for other in () if code_pages else others:
        is_close = other["confidence"] * lead > best["confidence"]
        if is_close and _decoded(sample, other["encoding"]) not in (text, None):
            raise Invalid(
                "ambiguous_encoding",
                f"The file is not Unicode, and its letters do not show whether it is {name}, "
                f"{other['encoding']} or another code page. Save it as UTF-8, or give `encoding`: "
                f"Windows writes Western languages in `encoding={WESTERN}`.",
            ).offering(*_samples_in(sample, [name, other["encoding"], WESTERN]))
    return codecs.lookup(name).name.removesuffix("-sig")


def _samples_in(sample: bytes, encodings: list[str | None]) -> Iterator[Remedy]:
    """For each encoding, a remedy that shows how a word of the file would read in it."""
    for encoding in dict.fromkeys(codecs.lookup(name).name for name in encodings if name):
        if word := _FOREIGN_WORD.search(_decoded(sample, encoding) or ""):
            yield remedy(f"It reads \u201c{word[0]}\u201d ({encoding})", encoding=encoding)


def _decoded(sample: bytes, encoding: str | None) -> str | None:
    with suppress(UnicodeError):
        return sample.decode(encoding or "ascii")
    return None
