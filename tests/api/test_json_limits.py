import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.api.bodies import json_limits
from service.api.bodies.json_limits import check_json
from service.errors import Invalid, TooLarge

TEXTS = st.text('"\\[]{},a', max_size=6)
VALUES = st.recursive(
    TEXTS | st.integers(), lambda own: st.lists(own) | st.dictionaries(TEXTS, own), max_leaves=12
)


def depth_of(value):
    inner = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth_of, inner), default=0) if isinstance(value, dict | list) else 0


@given(rows=st.lists(VALUES, min_size=2, max_size=6), block=st.integers(1, 40))
def test_depth_and_rows_are_those_that_a_parser_finds_wherever_the_blocks_fall(rows, block):
    body, depth = json.dumps({"rows": rows}).encode(), depth_of({"rows": rows})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_limits, "_BLOCK", block)
        patch.setattr(json_limits, "MOST_COLUMNS", 0)
        check_json(body, depth, len(rows))
        with pytest.raises(Invalid, match="nested"):
            check_json(body, depth - 1)
        with pytest.raises(TooLarge, match="MAX_SCORE_ROWS"):
            check_json(body, depth, len(rows) - 1)


def test_millions_of_empty_objects_are_refused_however_they_are_nested():
    with pytest.raises(TooLarge, match="objects and lists"):
        check_json(b'{"rows":[{"x":[' + b"{}," * 2_200_000 + b"{}]}]}", 32, 100_000)
