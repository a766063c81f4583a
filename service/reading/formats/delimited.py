"""Splits a text file into records: finds its encoding and separator, and honours its quotes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO

import numpy as np
import polars as pl

from service.errors import Invalid, TooLarge
from service.reading.formats.encodings import detect_encoding
from service.reading.formats.records import Records, from_cells, from_lists
from service.reading.formats.rectangles import split_rectangle

BLOCK = 2 * 2**20  # How many characters are split at once, which bounds the memory.
# Each column of a block has a cost of its own, so a wide table's blocks are up to 8 times as long.
COLUMNS_A_BLOCK, MOST_BLOCKS_AT_ONCE = 16, 8
SMALL_BLOCK = 20_000  # Below this, a CSV reader takes longer to start than splitting takes.
LONGEST_LINE = 4 * 2**20  # In characters.
# On a tie the earlier one wins, because ordinary text is more likely to hold commas and spaces.
SEPARATORS = "\t;,| "
LINES_TO_SNIFF = 100
# A spreadsheet may write out all of its 1,048,576 rows, even the empty ones.
MOST_EMPTY_LINES = 1_100_000
# Further lines allowed for each character of data, so that a double-spaced file can be of any
# length.
LINES_A_CHARACTER = 3
# A first line such as `sep=;`, which tells Excel the separator.
EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)


class DelimitedText:
    """A CSV-like file. An `encoding` or `separator` of None is detected from its contents.

    `code_pages` narrows the encodings beside Unicode, and `likely_separator` is tried first.
    """

    def __init__(
        self,
        file: IO[bytes],
        encoding: str | None,
        separator: str | None,
        code_pages: Sequence[str] = (),
        likely_separator: str | None = None,
        first_line: int = 1,
    ) -> None:
        self._file, self._first_line, self._size = file, first_line, file.seek(0, 2)
        self.encoding = encoding or detect_encoding(_first_block_beyond_ascii(file), code_pages)
        with self._text() as text:
            head = _next_block(text)
        self._hint = EXCEL_HINT.match(head)
        self.separator = separator or (
            self._hint[1] if self._hint else _detect_separator(head, likely_separator)
        )

    @property
    def share_read(self) -> float:
        """How far through the file `blocks` has come."""
        return self._file.tell() / max(self._size, 1)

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
        """Yields the records a block at a time. Each call starts from the top of the file."""
        with self._text() as text:
            line = self._first_line
            if self._hint:
                text.readline()
                line += 1
            n_data_characters, width = 0, 1
            while block := _next_block(text, width):
                split = len(block) > SMALL_BLOCK and split_rectangle(block, self.separator, line)
                if split and len(split[0].lines) == split[1]:  # No line is empty.
                    n_data_characters += split[1]
                else:
                    marks = sum(map(block.count, {*'\n "', self.separator}))
                    n_data_characters += len(block) - marks
                    _check_empty_lines(line + block.count("\n"), n_data_characters)
                split = split or _split_plain(block, self.separator, line)
                records, n_lines = split or _split_quoted(block, text, self.separator, line)
                yield records
                line += n_lines
                width = int(records.used.mean()) if len(records.used) else 1


def _check_empty_lines(n_lines: int, n_data_characters: int) -> None:
    if n_lines > MOST_EMPTY_LINES + LINES_A_CHARACTER * n_data_characters:
        detail = f"The file has over {MOST_EMPTY_LINES:,} empty lines. Remove them."
        raise TooLarge("too_many_empty_lines", detail)


def _first_block_beyond_ascii(file: IO[bytes]) -> bytes:
    file.seek(0)
    blocks = iter(lambda: file.read(BLOCK) + file.readline(LONGEST_LINE), b"")
    return next((block for block in blocks if not block.isascii() or b"\0" in block), b"")


def _next_block(text: IO[str], width: int = 1) -> str:
    size = BLOCK * min(max(width // COLUMNS_A_BLOCK, 1), MOST_BLOCKS_AT_ONCE)
    block, rest_of_line = text.read(size), text.readline(LONGEST_LINE)
    if len(rest_of_line) == LONGEST_LINE:
        raise TooLarge("line_too_long", f"A line has over {LONGEST_LINE:,} characters.")
    return block + rest_of_line


def _detect_separator(head: str, likely: str | None) -> str:
    """The separator that gives the most records of one width."""
    lines = list(islice((line for line in io.StringIO(head) if line.strip()), LINES_TO_SNIFF))
    best, best_count = ",", 0
    for separator in dict.fromkeys((likely or "") + SEPARATORS):
        widths: list[int] = []
        with suppress(csv.Error):
            stripped = (_strip_padding(line, separator) for line in lines)
            widths.extend(
                map(len, csv.reader(stripped, delimiter=separator, skipinitialspace=True))
            )
        n_same_width = max(Counter(width for width in widths if width > 1).values(), default=0)
        # Spaces also occur in titles and padding, so a space must win by a clear margin.
        needed = best_count
        if separator == " " and separator != likely:
            # A mark between digits may be a decimal one, but one that ends words parts cells.
            ends_words = re.search(rf"[^\W\d]{re.escape(best)}\S", "".join(lines))
            if ends_words and 2 * best_count > len(lines):
                break
            needed = max(best_count + best_count // 10, len(lines) // 2)
        if n_same_width > needed and (n_same_width > 1 or len(widths) <= 2):
            best, best_count = separator, n_same_width
    # One word above lines of a few words is a single column, not a title above a table.
    is_one_column = (
        best == " " != likely and len(lines[0].split()) == 1 and len(lines[-1].split()) <= 3
    )
    return "," if is_one_column and "\n\n" not in head[:200] else best


def _strip_padding(text: str, separator: str) -> str:
    """Removes the padding that would be taken for cells, or for text after a closing quote."""
    if separator == " ":
        return re.sub(r"(?<! ) +$", "", text.replace("\t", " "), flags=re.MULTILINE)
    if '" ' in text:
        return re.sub(rf'" +(?={re.escape(separator)}|$)', '"', text, flags=re.MULTILINE)
    return text


def _split_plain(block: str, separator: str, first_line: int) -> tuple[Records, int] | None:
    """Splits at every separator, and returns the records and the number of lines.

    Returns None if any quote does more than wrap a whole cell, so that a real CSV parser is needed.
    """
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
    """The slow path: parses with `csv`, and returns the records and the number of lines read.

    If the block ends inside a quoted cell, the remainder of that record is read from `rest`.
    """
    lines, n_read = io.StringIO(_strip_padding(block, separator)).readlines(), 0

    def lines_from(start: int) -> Iterator[str]:
        yield from (lines[number] for number in range(start, len(lines)))
        while line := rest.readline(LONGEST_LINE):
            lines.append(_strip_padding(line, separator))
            yield lines[-1]

    cells: list[str] = []
    widths, line_numbers, quoted, unclosed = [], [], [], []
    while (start := n_read) < len(lines):
        reader = csv.reader(
            lines_from(start), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            while n_read < len(lines):
                line_numbers.append(first_line + n_read)
                quoted.append(lines[n_read][0] == '"')
                row = next(reader)
                if start + reader.line_num > n_read + 1 and _has_swallowed_rows(row, separator):
                    raise csv.Error
                cells += row
                widths.append(len(row))
                n_read = start + reader.line_num
        except csv.Error:  # Mark the line as having an unclosed quote, and go on from the next.
            unclosed.append(len(widths))
            cells.append('"')
            widths.append(1)
            n_read += 1
    records = from_lists(cells, widths, line_numbers, quoted)
    records.unclosed[
        np.isin(records.lines, np.take(line_numbers, np.array(unclosed, np.int64)))
    ] = True
    return records, n_read


def _has_swallowed_rows(row: list[str], separator: str) -> bool:
    """Whether a cell of several lines is really rows of the table, between two stray quotes."""
    if separator == " " or len(row) < 2:
        return False
    for at, cell in enumerate(row):
        first, *others = cell.split("\n")
        if others:
            # In prose a space follows the mark, as in an address.
            lines = [
                separator * at + first,
                *others[:-1],
                others[-1] + separator * (len(row) - 1 - at),
            ]
            marks = [line.count(separator) - line.count(f"{separator} ") for line in lines if line]
            if min(marks) >= len(row) - 1:
                return True
    return False
