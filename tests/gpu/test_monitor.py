import itertools
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_context.errors import InputError
from langgraph_context.events import Events
from langgraph_context.gpu.devices import GIB, Device
from langgraph_context.gpu.monitor import Monitor
from langgraph_context.gpu.probes.machine import read_machine
from langgraph_context.gpu.reports import device_as_dict
from langgraph_context.gpu.settings import GuardSettings
from tests.gpu.fakes import IN_PROCESS, wait_for


def guard_threads():
    return {thread for thread in threading.enumerate() if thread.name == "langgraph-context-guard"}


@given(st.integers(-5, 100 * GIB), st.integers(-5, 100 * GIB))
def test_a_reading_is_complete_or_is_refused(total, available):
    if total <= 0 or not 0 <= available <= total:
        with pytest.raises(InputError):
            Device(total=total, available=available)
        return
    reading = device_as_dict(Device(total=total, available=available))
    assert reading["used"] + reading["available"] == reading["total"] == total
    assert 0 <= reading["share_used"] <= 1


def test_any_machine_has_its_ram():
    ram = read_machine()[-1]
    assert ram.kind == "cpu"
    assert 0 < ram.used < ram.total


@settings(max_examples=40)
@given(st.lists(st.sampled_from([0, 50, 74, 80, 99, 100]), min_size=1, max_size=10))
def test_low_memory_is_announced_once_each_time_that_memory_runs_low(percents):
    used, heard, events = [0], [], Events()
    events.subscribe(heard.append)
    probe = lambda: Device(total=100, available=100 - used[0])  # noqa: E731
    monitor = Monitor(GuardSettings(probe=probe, poll_seconds=600, timeout_seconds=30), events)
    monitor.warn_about(None)
    for used[0] in percents:
        monitor.expire()
        monitor.latest()
    monitor.close()
    spells = [next(run) for low, run in itertools.groupby(percents, lambda p: p >= 80) if low]
    assert [(event.kind, event.data["used"]) for event in heard] == [
        ("low_memory", percent) for percent in spells
    ]


def test_turns_share_one_reading_that_is_taken_on_another_thread(make_guard, card):
    readers = []
    guard = make_guard(
        probe=lambda: readers.append(threading.current_thread()) or card(), poll_seconds=600
    )
    assert readers == []
    for _ in range(20):
        guard.assess(IN_PROCESS)
    assert [reader.name for reader in readers] == ["langgraph-context-guard"]


def test_polling_stops_when_the_guard_is_idle_and_the_next_use_reads_afresh(make_guard, card):
    before = guard_threads()
    guard = make_guard(idle_seconds=0.02)
    guard.assess(IN_PROCESS)
    wait_for(lambda: guard_threads() <= before)
    card.available = GIB
    assert guard.assess(IN_PROCESS).level == "emergency"


def test_closing_leaves_no_thread(make_guard):
    before = guard_threads()
    guard = make_guard()
    guard.assess(IN_PROCESS)
    assert guard_threads() - before
    guard.close()
    assert guard_threads() <= before


@pytest.mark.parametrize("probe", [lambda: 1 / 0, lambda: 5, list], ids=["raises", "int", "empty"])
def test_a_failing_probe_warns_once_and_holds_nothing_back(make_guard, heard, probe):
    calls = []
    guard = make_guard(probe=lambda: calls.append(1) or probe(), when_full="raise")
    verdict = guard.assess(IN_PROCESS, window=8000)
    wait_for(lambda: len(calls) > 3)
    assert (verdict.window, verdict.level, len(verdict.degraded)) == (8000, "normal", 1)
    assert guard.can_generate(10**9)
    assert [event.kind for event in heard] == ["degraded"]


def test_a_probe_that_hangs_degrades_the_turn_until_it_answers(make_guard, card):
    answer = threading.Event()
    guard = make_guard(probe=lambda: answer.wait() and card(), timeout_seconds=0.05)
    assert guard.assess(IN_PROCESS).degraded == (
        "The guard cannot read this machine's memory (no answer in 0.05 s).",
    )
    answer.set()
    assert wait_for(lambda: guard.status().devices)[0].name == "Card"
    wait_for(lambda: not guard.assess(IN_PROCESS).degraded)
