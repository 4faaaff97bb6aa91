"""The guard over a model in this process, whose cache grows with the prompt."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from langgraph_context.errors import ConfigurationError, MemoryPressureError
from langgraph_context.gpu.devices import GIB, MIB, Device
from langgraph_context.gpu.guard import Guard
from langgraph_context.gpu.pressure import RECOVERY_OPTIONS
from langgraph_context.gpu.reports import Verdict
from langgraph_context.gpu.settings import GuardSettings
from langgraph_context.gpu.symptoms import is_out_of_memory
from langgraph_context.models.profile import ModelProfile
from langgraph_context.scope import Scope
from tests.gpu.fakes import IN_PROCESS, LLAMA_8B, wait_for

OUT_OF_MEMORY = RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")


def guard_at(available, total=40 * GIB, **values):
    reading = Device(total=total, available=available)
    values = {"probe": lambda: reading, "geometry": LLAMA_8B, "timeout_seconds": 30, **values}
    return contextlib.closing(Guard(GuardSettings(**values), model=IN_PROCESS))


def test_the_guard_goes_through_every_level_and_back(make_guard, card, heard):
    guard, seen = make_guard(geometry=LLAMA_8B), []
    for used in (0.5, 0.81, 0.91, 0.96, 0.91, 0.86, 0.76, 0.5):
        card.set(used=used)
        verdict = guard.assess(IN_PROCESS, window=8192)
        seen.append((verdict.level, verdict.window, verdict.entered))
    assert seen == [
        ("normal", 8192, False),
        ("compress", 8192, True),
        ("shrink", 4096, True),
        ("emergency", 2048, True),
        ("emergency", 2048, False),
        ("shrink", 4096, False),
        ("compress", 8192, False),
        ("normal", 8192, False),
    ]
    actions = " ".join(event.data.get("action", event.kind) for event in heard)
    assert actions == "low_memory compress shrink emergency shrink compress normal"


def test_each_thread_of_each_tenant_is_told_of_a_level_once(make_guard, card):
    card.set(used=0.96)
    guard = make_guard()
    scopes = [Scope(tenant=tenant, thread_id=thread) for tenant, thread in ("a1", "a2", "b1", "a1")]
    entered = [guard.assess(IN_PROCESS, scope).entered for scope in scopes]
    assert entered == [True, True, True, False]


@settings(max_examples=40)
@given(st.integers(0, 100))
def test_an_emergency_and_only_an_emergency_has_a_notice_with_every_option(percent):
    with guard_at(100 - percent, total=100) as guard:
        notice = guard.assess(IN_PROCESS).notice
    if percent < 95:
        assert notice is None
    else:
        assert f"{percent}% full" in notice
        assert all(option in notice for option in RECOVERY_OPTIONS)


@settings(max_examples=40)
@given(st.integers(0, 8 * GIB), st.integers(2048, 200_000), st.booleans())
def test_auto_size_keeps_the_cache_in_free_memory_and_off_gives_the_target(free, target, is_on):
    with guard_at(free, total=max(1, free), target_window=target, auto_size=is_on) as guard:
        verdict = guard.assess(IN_PROCESS)
    if verdict.level == "normal" and not is_on:
        assert verdict.window == min(target, 131_072)
    else:
        assert 2048 <= verdict.window <= target
        assert verdict.window == 2048 or verdict.window * 128 * 1024 + 512 * MIB <= free


def test_the_maximum_bounds_any_window_and_a_small_one_is_not_raised(make_guard):
    guard = make_guard(geometry=LLAMA_8B, max_window=16_000)
    windows = [guard.assess(IN_PROCESS, window=size).window for size in (None, 99_000, 500)]
    assert windows == [16_000, 16_000, 500]


@settings(max_examples=60)
@given(st.integers(0, 40 * 1024), st.integers(0, 300_000))
def test_an_allocation_passes_if_it_leaves_a_tenth_of_memory_free(free_mebibytes, tokens):
    with guard_at(free_mebibytes * MIB) as guard:
        assert guard.can_allocate(tokens) == (free_mebibytes - tokens / 8 >= 4096)


def test_a_size_that_is_no_number_of_tokens_is_refused(make_guard):
    with pytest.raises(ConfigurationError, match="tokens is -1"):
        make_guard().can_allocate(-1)


@pytest.mark.parametrize("model", ["gpt-4o", "anthropic/claude-sonnet-4-5", "ollama/big:cloud"])
def test_a_hosted_model_is_not_gated_by_this_machine(make_guard, card, model):
    card.set(used=1)
    guard = make_guard(when_full="raise")
    with guard.reserve(model, None, 100_000):
        assert guard.assess(model, window=8000) == Verdict()
    assert guard.can_allocate(100_000, model)
    assert not guard.out_of_memory(model, None, OUT_OF_MEMORY)
    assert (guard.status(model), card.readings) == (None, 0)


def test_a_guard_that_is_off_reads_nothing(make_guard, card):
    assert make_guard(enabled=False).assess(IN_PROCESS) == Verdict()
    assert card.readings == 0


def test_a_transformers_model_tells_its_own_shape_and_card(make_guard):
    config = {"num_hidden_layers": 2, "num_attention_heads": 4, "hidden_size": 256}
    network = SimpleNamespace(
        config=SimpleNamespace(to_dict=lambda: config), device="cuda:1", parameters=list
    )
    client = SimpleNamespace(llm=SimpleNamespace(pipeline=SimpleNamespace(model=network)))
    cards = [Device(total=8 * GIB, available=0), Device(total=8 * GIB, available=6 * GIB)]
    model = ModelProfile(name="tiny", provider="huggingface", chat_model=client)
    status = make_guard(probe=lambda: cards).status(model)
    assert (status.kv_bytes_per_token, status.pressure) == (2048, 0.25)


def test_ten_runs_cannot_all_pass_on_the_same_free_gibibyte():
    def try_to_start(_):
        with contextlib.suppress(MemoryPressureError):
            return guard.reserve(IN_PROCESS, None, 4096)

    with guard_at(GIB + 512 * MIB, when_full="raise") as guard, ThreadPoolExecutor(10) as pool:
        started = list(filter(None, pool.map(try_to_start, range(10))))
        assert (len(started), guard.status().reserved_tokens) == (2, 8192)
        assert not guard.can_generate(4096)
        started[0].release()
        started[0].release()
        assert guard.can_generate(4096)
        assert not guard.can_generate(4097)


def test_a_run_waits_until_memory_is_freed(make_guard, card, heard):
    card.set(used=1)
    guard = make_guard(poll_seconds=600)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(guard.reserve, IN_PROCESS, None, 1000)
        wait_for(lambda: any(event.data.get("action") == "hold" for event in heard))
        assert not waiting.done()
        card.available = card.total
        waiting.result()
    assert guard.status(IN_PROCESS).reserved_tokens == 1000


@pytest.mark.parametrize("when_full", ["wait", "raise", "interrupt"])
def test_without_room_or_a_graph_generation_ends_in_an_error_with_remedies(when_full):
    with (
        guard_at(0, when_full=when_full, wait_seconds=0.01) as guard,
        pytest.raises(MemoryPressureError, match=r"100% full.*1,000 tokens.*fallback model"),
    ):
        guard.reserve(IN_PROCESS, None, 1000)


async def test_a_wait_leaves_the_loop_free_and_cancelling_it_leaves_nothing_reserved():
    with guard_at(GIB + 512 * MIB) as guard:
        first = await guard.areserve(IN_PROCESS, None, 8192)
        cancelled, second = (
            asyncio.create_task(guard.areserve(IN_PROCESS, None, size)) for size in (8000, 7000)
        )
        done, _ = await asyncio.wait([cancelled, second], timeout=0.05)
        assert not done
        cancelled.cancel()
        first.release()
        await second
        assert (await guard.astatus()).reserved_tokens == 7000


@pytest.mark.parametrize("is_async", [False, True])
def test_an_interrupted_run_goes_on_only_once_there_is_room(make_guard, card, is_async):
    card.set(used=1)
    guard = make_guard(when_full="interrupt")

    def generate(_):
        with guard.reserve(IN_PROCESS, None, 1000):
            return {"messages": [("ai", "hello")]}

    async def agenerate(_):
        with await guard.areserve(IN_PROCESS, None, 1000):
            return {"messages": [("ai", "hello")]}

    builder = StateGraph(MessagesState).add_node("model", agenerate if is_async else generate)
    graph = builder.add_edge(START, "model").compile(InMemorySaver())

    def run(given):
        config = {"configurable": {"thread_id": "1"}}
        return (
            asyncio.run(graph.ainvoke(given, config)) if is_async else graph.invoke(given, config)
        )

    [pause] = run({"messages": "hi"})["__interrupt__"]
    assert pause.value["data"]["options"] == list(RECOVERY_OPTIONS)
    assert "__interrupt__" in run(Command(resume=True))
    card.set(used=0.1)
    assert [message.text for message in run(Command(resume=True))["messages"]] == ["hi", "hello"]


def test_running_out_of_memory_halves_the_window_down_to_the_minimum(make_guard):
    guard, seen = make_guard(), []
    for _ in range(3):
        window = guard.assess(IN_PROCESS, window=8192).window
        seen.append((window, guard.out_of_memory(IN_PROCESS, None, OUT_OF_MEMORY)))
    assert seen == [(8192, True), (4096, True), (2048, False)]


def test_runs_that_fail_together_shrink_the_window_once(make_guard):
    guard, scopes = make_guard(), [Scope(thread_id=str(number)) for number in range(5)]
    for scope in scopes:
        guard.assess(IN_PROCESS, scope, window=8192)
    for scope in scopes:
        assert guard.out_of_memory(IN_PROCESS, scope, OUT_OF_MEMORY)
        assert guard.assess(IN_PROCESS, scope, window=8192).window == 4096


def test_the_window_grows_back_some_time_after_running_out(make_guard, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("langgraph_context.gpu.ceiling.time", clock)
    guard, seen = make_guard(), []
    for now in (0, 299, 301, 900, 902):
        seen.append(guard.assess(IN_PROCESS, window=8192).window)
        if now in (0, 301):
            guard.out_of_memory(IN_PROCESS, None, OUT_OF_MEMORY)
    assert seen == [8192, 4096, 8192, 4096, 8192]


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), True),
        (type("OutOfMemoryError", (RuntimeError,), {})("HIP"), True),
        (ValueError("model requires more system memory (9.1 GiB) than is available"), True),
        (ValueError("llama_kv_cache: failed to allocate buffer for kv cache"), True),
        (ValueError("vk::Device::allocateMemory: ErrorOutOfDeviceMemory"), True),
        (ValueError("Rate limit reached"), False),
        (ValueError("the request exceeds the available context size"), False),
        (ValueError("no room in the zoom meeting"), False),
    ],
)
def test_running_out_of_memory_is_told_from_other_errors(error, expected):
    wrapper = RuntimeError("the call failed")
    wrapper.__cause__ = error
    assert is_out_of_memory(wrapper) is expected
