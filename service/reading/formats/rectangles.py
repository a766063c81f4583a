"""The quickest way to split text, for a block in which every line has as many cells as the first.

polars' CSV reader is several times faster than splitting by hand, but it pads short rows and mends
bad quotes in silence. So one pass over the bytes first proves that there is nothing to mend.
That pass also packs the columns of plain numbers, and polars is asked only for the others.
"""

import numpy as np
import polars as pl

from service.reading.formats.records import Records, from_columns
from service.reading.values.packing import NOT_PLAIN, pack_cell
from service.reading.values.texts import PADDING
from service.runtime.arrays import Array
from service.runtime.compiling import kernel, signed, unsigned

QUOTE, NEWLINE = ord('"'), ord("\n")
WIDEST = 10_000  # The reader pays for every column, and a line may have millions of empty ones.
LONGEST_QUOTED = 131_072  # As for Python's `csv`, which splits the other blocks.
# The bytes with which padding can start or end, in UTF-8.
_MAY_PAD = np.isin(np.arange(256), [part.encode()[end] for part in PADDING for end in (0, -1)])


def split_rectangle(block: str, separator: str, first_line: int) -> tuple[Records, int] | None:
    """The records and the number of lines, or None if the block is not such a rectangle."""
    if separator == " " or not separator.isascii():
        return None
    data = block.encode() if block.endswith("\n") else block.encode() + b"\n"
    quoted = np.zeros(len(data) // 2 + 1, bool)
    padded, has_text = np.zeros((2, WIDEST), bool)
    text, codes = np.frombuffer(data, np.uint8), np.empty(len(data), np.int64)
    n_lines, width = _survey(text, ord(separator), _MAY_PAD, quoted, padded, has_text, codes)
    if not width:
        return None
    has_text, by_column = has_text[:width], codes[: n_lines * width].reshape(n_lines, width).T
    packed = map(pl.Series, by_column[~has_text])
    texts = iter(list[pl.Series]())
    if has_text.any():
        # Behind a header of our own, the data cannot be taken for a compressed file.
        header = separator.join(f'"{at}"' for at in range(width)).encode() + b"\n"
        frame = pl.read_csv(
            header + data,
            separator=separator,
            columns=np.flatnonzero(has_text).tolist(),
            infer_schema=False,
            empty_string_is_null=False,
        )
        texts = frame.iter_columns()
    columns = [next(texts if is_text else packed) for is_text in has_text]
    lines = first_line + np.arange(n_lines)
    return from_columns(columns, padded, lines, quoted[:n_lines].copy()), n_lines


@kernel
def _survey(
    text: Array,
    separator: int,
    may_pad: Array,
    quoted: Array,
    padded: Array,
    has_text: Array,
    codes: Array,
) -> tuple[int, int]:
    """Counts the lines, and the cells in each. `text` ends with a newline.

    It marks the lines that start with a quote in `quoted`, and the columns that may have padding in
    `padded`. Each cell is packed into `codes`, row after row, until its column is seen to have
    text. Both counts are 0 if the lines differ in width or have one cell, or if a quote does
    anything but wrap a cell of one line or stand doubled inside such a cell.
    """
    one, at = unsigned(1), unsigned(0)
    width = column = line = 0
    while at < unsigned(len(text)):
        is_quoted = text[at] == QUOTE
        at = first = at + unsigned(is_quoted)
        if is_quoted:
            quoted[line] |= column == 0
            while text[at] != QUOTE or text[at + one] == QUOTE:
                if text[at] == NEWLINE:
                    return 0, 0
                at += one + unsigned(text[at] == QUOTE)
            if at - first > unsigned(LONGEST_QUOTED):
                return 0, 0
        else:
            while text[at] != separator and text[at] != NEWLINE and text[at] != QUOTE:
                at += one
        if not has_text[unsigned(column)]:
            code = codes[unsigned(line * width + column)] = pack_cell(
                text, signed(first), signed(at)
            )
            has_text[unsigned(column)] = code == NOT_PLAIN
        if has_text[unsigned(column)] and at > first:
            padded[unsigned(column)] |= may_pad[text[first]] | may_pad[text[at - one]]
        at += unsigned(is_quoted)
        column += 1
        if text[at] == NEWLINE and column > 1 and (width == 0 or column == width):
            width, column, line = column, 0, line + 1
        elif text[at] != separator or column == len(padded):
            return 0, 0
        at += one
    return line, width
