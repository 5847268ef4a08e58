import os
import sys
import time
from contextlib import closing

import pytest

from camtrap.workers.process import WorkerCrashedError, WorkerProcess

TIMEOUT_SECONDS = 60


def yield_pid():
    yield os.getpid()


def print_and_raise():
    print("a library's warning", file=sys.stderr, flush=True)
    yield 1
    raise KeyError("hunter2")


def hang():
    time.sleep(600)
    yield


@pytest.fixture
def process():
    with closing(WorkerProcess()) as process:
        yield process


def test_exception_is_logged_with_its_traceback_and_stderr(process, caplog):
    with pytest.raises(WorkerCrashedError) as raised:
        list(process.call_generator(print_and_raise, timeout_seconds=TIMEOUT_SECONDS))
    assert str(raised.value) == "KeyError"
    assert not raised.value.is_native_fault
    assert "in print_and_raise" in caplog.text
    assert "a library's warning" in caplog.text


def test_timeout_applies_to_each_item_and_replaces_the_process(process):
    [first_pid] = process.call_generator(yield_pid, timeout_seconds=TIMEOUT_SECONDS)
    with pytest.raises(TimeoutError):
        list(process.call_generator(hang, timeout_seconds=0.1))
    [second_pid] = process.call_generator(yield_pid, timeout_seconds=TIMEOUT_SECONDS)
    assert second_pid != first_pid

    items = process.call_generator(yield_pid, timeout_seconds=1)
    assert next(items) == second_pid
    time.sleep(1.1)  # The consumer's time does not count.
    assert list(items) == []
