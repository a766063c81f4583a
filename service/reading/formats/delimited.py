"""Splits a text file into records: finds its encoding and separator, and honours its quotes."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO

import chardet
import numpy as np
import polars as pl

from service.errors import Invalid, TooLarge
from service.reading.formats.records import Records, from_cells, from_lists
from service.reading.options import Limits

BLOCK = 2 * 2**20  # Characters split at once, which bounds the memory.
LONGEST_LINE = 4 * 2**20
SEPARATORS = "\t;,| "  # On a tie the earlier wins: text holds commas and spaces more often.
LINES_TO_SNIFF = 100
MOST_EMPTY_LINES = 1_100_000  # A spreadsheet can write its every empty row, of 1,048,576.
LINES_A_CHARACTER = 3  # Allowed besides, so that a double-spaced file can be of any length.
EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)


class DelimitedText:
    def __init__(
        self, file: IO[bytes], encoding: str | None, separator: str | None, limits: Limits
    ) -> None:
        self._file, self.encoding = file, encoding or _detect_encoding(file, limits)
        with self._text() as text:
            head = _next_block(text)
        self._hint = EXCEL_HINT.match(head)
        self.separator = separator or (self._hint[1] if self._hint else _sniff(head))

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        self._file.seek(0)
        codec = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        text = io.TextIOWrapper(self._file, codec)
        try:
            yield text
        except UnicodeError:
            raise Invalid(
                "wrong_encoding",
                f"The file is not {self.encoding} text throughout. Save it as UTF-8, or name its "
                "encoding with the option `encoding`.",
            ) from None
        finally:
            with suppress(ValueError):  # The file's owner may have closed it first.
                text.detach()

    def blocks(self) -> Iterator[Records]:
        with self._text() as text:
            line = 1
            if self._hint:
                text.readline()
                line += 1
            n_filled = 0
            while block := _next_block(text):
                n_filled += len(block) - sum(map(block.count, {*'\n "', self.separator}))
                if line + block.count("\n") > MOST_EMPTY_LINES + LINES_A_CHARACTER * n_filled:
                    detail = f"The file has over {MOST_EMPTY_LINES:,} empty lines. Remove them."
                    raise TooLarge("too_many_empty_lines", detail)
                split = _split_plain(block, self.separator, line)
                records, n_lines = split or _split_quoted(block, text, self.separator, line)
                yield records
                line += n_lines


def _detect_encoding(file: IO[bytes], limits: Limits) -> str:
    # Digits and repeats drown the few letters that tell, so chardet is shown each such cell once.
    file.seek(0)
    blocks = iter(lambda: file.read(BLOCK) + file.readline(LONGEST_LINE), b"")
    block = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
    cells = dict.fromkeys(re.split(rb"[\t\n\r,;]", block))
    sample = block if b"\0" in block else b"".join(b" %s " % c for c in cells if not c.isascii())
    name = chardet.detect(
        sample,
        max_bytes=len(sample) + 1,
        include_encodings=limits.encodings,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if name is None:
        raise Invalid(
            "unreadable_file",
            "The file is not text in a usual encoding, nor xlsx, Parquet or gzip. Save it as CSV "
            "in UTF-8, or name its encoding with the option `encoding`.",
        )
    return codecs.lookup(name).name.removesuffix("-sig")


def _next_block(text: IO[str]) -> str:
    block, rest_of_line = text.read(BLOCK), text.readline(LONGEST_LINE)
    if len(rest_of_line) == LONGEST_LINE:
        raise TooLarge("line_too_long", f"A line has over {LONGEST_LINE:,} characters.")
    return block + rest_of_line


def _sniff(head: str) -> str:
    """The separator that gives the most records of one width."""
    lines = list(islice((line for line in io.StringIO(head) if line.strip()), LINES_TO_SNIFF))
    best, most = ",", 0
    for separator in SEPARATORS:
        widths: list[int] = []
        with suppress(csv.Error):
            tidied = (_tidy(line, separator) for line in lines)
            widths.extend(map(len, csv.reader(tidied, delimiter=separator, skipinitialspace=True)))
        equal = max(Counter(width for width in widths if width > 1).values(), default=0)
        # Spaces also stand in titles and in padding, so they must do clearly better.
        needed = max(most + most // 10, len(lines) // 2) if separator == " " else most
        if equal > needed and (equal > 1 or len(widths) <= 2):
            best, most = separator, equal
    # One word above a few words a line is a single column, not a title above a table.
    is_one_column = best == " " and len(lines[0].split()) == 1 and len(lines[-1].split()) <= 3
    return "," if is_one_column and "\n\n" not in head[:200] else best


def _tidy(text: str, separator: str) -> str:
    """Removes the padding that would be taken for cells, or for text after a closing quote."""
    if separator == " ":
        return re.sub(r"(?<! ) +$", "", text.replace("\t", " "), flags=re.MULTILINE)
    if '" ' in text:
        return re.sub(rf'" +(?={re.escape(separator)}|$)', '"', text, flags=re.MULTILINE)
    return text


def _split_plain(block: str, separator: str, first_line: int) -> tuple[Records, int] | None:
    """Splits at every separator, which is quick. None if any quotes do more than wrap a cell."""
    lines = pl.Series([block.removesuffix("\n")]).str.split("\n").explode()
    if separator == " ":
        lines = lines.str.replace_all("[ \t]+", " ").str.strip_chars(" ")
    rows = lines.str.split(separator)
    cells, quoted = rows.explode(), np.zeros(len(lines), bool)
    if n_quotes := block.count('"'):
        wrapped = cells.str.starts_with('"') & cells.str.ends_with('"') & (cells != '"')
        if 2 * wrapped.sum() != n_quotes:
            return None
        cells, quoted = cells.str.strip_chars('"'), lines.str.starts_with('"').to_numpy()
    widths = rows.list.len().to_numpy().astype(np.int64)
    return from_cells(cells, widths, first_line + np.arange(len(lines)), quoted), len(lines)


def _split_quoted(
    block: str, rest: IO[str], separator: str, first_line: int
) -> tuple[Records, int]:
    """The last record may run on into the rest of the file, through a line break in quotes."""
    lines, n_read = io.StringIO(_tidy(block, separator)).readlines(), 0

    def lines_from(start: int) -> Iterator[str]:
        yield from (lines[number] for number in range(start, len(lines)))
        while line := rest.readline(LONGEST_LINE):
            lines.append(_tidy(line, separator))
            yield lines[-1]

    cells: list[str] = []
    widths, numbers, quoted, unclosed = [], [], [], []
    while (start := n_read) < len(lines):
        reader = csv.reader(
            lines_from(start), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            while n_read < len(lines):
                numbers.append(first_line + n_read)
                quoted.append(lines[n_read][0] == '"')
                cells += (row := next(reader))
                widths.append(len(row))
                n_read = start + reader.line_num
        except csv.Error:  # That line is marked, and reading goes on from the next.
            unclosed.append(len(widths))
            cells.append('"')
            widths.append(1)
            n_read += 1
    records = from_lists(cells, widths, numbers, quoted)
    records.unclosed[np.isin(records.lines, np.take(numbers, np.array(unclosed, np.int64)))] = True
    return records, n_read
