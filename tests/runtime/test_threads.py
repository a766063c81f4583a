import multiprocessing
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.runtime.threads import even_blocks, in_threads


@pytest.mark.parametrize("is_daemon", [False, True])
def test_work_runs_side_by_side_even_in_a_workers_child(monkeypatch, is_daemon):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", is_daemon)
    meeting = threading.Barrier(2, timeout=20)
    assert sorted(in_threads(lambda _: meeting.wait(), range(2), 2)) == [0, 1]


@given(st.integers(1, 10**5), st.integers(50, 10**4), st.sampled_from([None, 1, 2, 7]))
def test_even_blocks_cover_every_row_once_and_keep_to_their_size(length, most, n_jobs):
    found = even_blocks(length, most, n_jobs)
    assert [block.start for block in found] == [0, *(block.stop for block in found[:-1])]
    assert found[-1].stop == length
    assert max(block.stop - block.start for block in found) <= most
