"""Refuses JSON that would cost far more to parse than its size suggests, without parsing it."""

from collections.abc import Iterator

import numpy as np

from service.errors import Invalid, TooLarge
from service.runtime.arrays import Array

MOST_CONTAINERS = 2_000_000  # An empty object takes 3 bytes as text, and 80 in memory.
# A list shorter than this is never refused for its length here, since it may hold one tensor for
# each column rather than rows.
MOST_COLUMNS = 10_000
# The number of bytes scanned at a time.
_BLOCK = 2**20
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))


def check_json(body: bytes, max_depth: int, most_rows: int | None = None) -> None:
    """Raises if the JSON is nested too deeply, or has too many rows or containers.

    Rows are counted as the commas at depth 2, as in `{"rows": [a, b]}`. The scan stops at the first
    block that exceeds a limit.
    """
    if len(body) < MOST_COLUMNS and body.count(b"[") + body.count(b"{") <= max_depth:
        return
    depth = n_containers = n_rows = 0
    for marks in _marks_outside_strings(body):
        opens, closes = (np.isin(marks, list(pair)) for pair in (b"[{", b"]}"))
        depths = depth + np.cumsum(opens.view(np.int8) - closes.view(np.int8), dtype=np.int32)
        if depths.max() > max_depth:
            detail = f"The JSON is nested over {max_depth} levels deep (WOODLOT_MAX_JSON_DEPTH)."
            raise Invalid("json_too_deep", detail)
        depth, n_containers = depths[-1], n_containers + int(opens.sum())
        n_rows += int(((depths == 2) & ~opens & ~closes).sum())
        if most_rows is not None and n_rows >= max(most_rows, MOST_COLUMNS):
            detail = f"One call takes at most {most_rows:,} rows (WOODLOT_MAX_SCORE_ROWS). "
            raise TooLarge("too_many_rows", detail + "Send a larger file to POST /v1/batches.")
        if n_containers > (limit := MOST_CONTAINERS + (most_rows or 0)):
            detail = (
                f"The JSON has over {limit:,} objects and lists. Send it in parts, or as a file."
            )
            raise TooLarge("body_too_large", detail)


def _marks_outside_strings(body: bytes) -> Iterator[Array]:
    """Yields the brackets and commas that are not inside strings, one block at a time."""
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    in_string = False
    for start in range(0, len(body), _BLOCK):
        # Most strings contain no bracket or comma, so they shrink to "" and can be dropped.
        text = body[start : start + _BLOCK].translate(None, _NOT_STRUCTURE).replace(b'""', b"")
        if text:
            is_quote = (marks := np.frombuffer(text, np.uint8)) == ord('"')
            is_inside = np.logical_xor.accumulate(is_quote) ^ in_string
            in_string = is_inside[-1]
            if len(outside := marks[~(is_quote | is_inside)]):
                yield outside
