"""Ollama's window: learning the one in force, and setting another."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from langchain_ollama import ChatOllama

from langgraph_context.gpu.devices import GIB, MIB
from langgraph_context.gpu.num_ctx import with_num_ctx
from langgraph_context.gpu.servers.endpoint import Endpoint
from langgraph_context.models.profile import profile_of
from tests.gpu.mock_servers import MockOllama


@pytest.fixture
def server():
    with MockOllama() as server:
        yield server


@pytest.fixture
def model(server):
    return ChatOllama(model="llama", base_url=server.url)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000, monotonic=lambda: clock.now)
    monkeypatch.setattr("langgraph_context.gpu.pools.ollama.time", clock)
    return clock


def turn(guard, model, window=None):
    window = guard.assess(model, window=window, resizable=True).window
    guard.configure(model, model, window).invoke("hello")
    return window


@pytest.mark.parametrize("variable", ["OLLAMA_HOST", "OLLAMA_API_BASE"])
@pytest.mark.parametrize("resizable", [False, True])
def test_the_window_is_the_loaded_one_and_not_the_declared(
    make_guard, server, monkeypatch, variable, resizable
):
    monkeypatch.setenv(variable, server.url)
    assert make_guard().assess("ollama/llama", resizable=resizable).window == 4096
    assert "/api/generate" not in server.paths


@pytest.mark.parametrize("loaded", [None, 16_384])
def test_a_client_with_no_num_ctx_gets_the_servers_default(make_guard, server, model, loaded):
    server.loaded, server.default = loaded, 3000
    guard = make_guard()
    assert [guard.assess(model, window=8000).window for _ in range(3)] == [3000] * 3
    assert server.paths.count("/api/generate") == 1


def test_a_modelfiles_num_ctx_needs_no_load(make_guard, server, model):
    server.loaded, server.parameters = None, 'stop "<end>"\nnum_ctx                        6000'
    assert (make_guard().assess(model).window, server.loads) == (6000, 0)


@pytest.mark.parametrize("resizable", [False, True])
@pytest.mark.parametrize(("num_ctx", "window"), [(6000, 6000), (99_000, 32_768)])
def test_the_clients_num_ctx_holds_up_to_the_trained_length(
    make_guard, model, resizable, num_ctx, window
):
    model.num_ctx = num_ctx
    assert make_guard().assess(model, window=50_000, resizable=resizable).window == window


def test_the_window_that_is_wanted_is_passed_on_with_one_reload(make_guard, server, model):
    guard = make_guard()
    windows = [turn(guard, model, window) for window in (16_000, 8000, 16_000)]
    assert (windows, server.loaded, server.loads) == ([16_000, 8000, 16_000], 16_000, 1)
    assert model.num_ctx is None


@pytest.mark.parametrize(
    ("variables", "window"),
    [
        ({}, 12_288),
        ({"OLLAMA_KV_CACHE_TYPE": "q8_0"}, 16_384),
        ({"OLLAMA_NUM_PARALLEL": "4"}, 3072),
    ],
)
def test_a_model_that_is_not_loaded_gets_the_largest_step_that_fits(
    make_guard, server, model, card, monkeypatch, variables, window
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    server.loaded, card.available = None, 6 * GIB
    assert (turn(make_guard(), model), server.loaded) == (window, window)


def test_a_model_that_ollama_would_unload_does_not_count_against_the_window(
    make_guard, server, model, card
):
    server.loaded, card.available = None, GIB
    server.others = [{"name": "other", "size": 30 * GIB, "size_vram": 30 * GIB}]
    assert turn(make_guard(), model) == 32_768


def test_resizes_are_stepped_and_far_apart(make_guard, server, model, card, clock, heard):
    guard = make_guard()
    seen = [turn(guard, model, 16_384)]
    for seconds, available in ((10, 100 * MIB), (120, 100 * MIB), (10, 9 * GIB), (120, 9 * GIB)):
        clock.now += seconds
        server.set()
        card.set(available=available)
        seen.append(turn(guard, model, 16_384))
    assert seen == [16_384, 16_384, 12_288, 12_288, 16_384]
    assert [event.data for event in heard] == [
        {"action": "resize", "window": 12_288},
        {"action": "resize", "window": 16_384},
    ]


def test_a_loaded_model_is_left_alone_if_no_window_would_relieve_the_card(make_guard, model, card):
    card.available = 0
    assert turn(make_guard(), model) == 4096


def test_a_remote_server_is_judged_by_its_spill_and_not_by_this_card(
    make_guard, server, model, card, monkeypatch
):
    monkeypatch.setattr(Endpoint, "is_on_this_machine", False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    server.vram, card.available = 5 * GIB, 0
    guard = make_guard()
    assert turn(guard, model, 32_000) == 32_000
    server.set()
    assert turn(guard, model, 32_000) == 8192
    assert (guard.status().placement, card.readings) == ("remote_server", 0)


def test_running_out_of_memory_lowers_num_ctx_at_once(make_guard, server, model):
    server.fails_above = 8192
    guard = make_guard()
    with pytest.raises(Exception, match="cudaMalloc") as failure:
        turn(guard, model, 16_384)
    assert guard.out_of_memory(model, None, failure.value)
    assert (turn(guard, model, 16_384), server.loaded) == (8192, 8192)


def test_the_status_has_the_caches_type_and_size_and_loads_nothing(make_guard, server, model):
    status = make_guard(kv_type="q8_0").status(model).as_dict()
    assert (status["server"], status["window"], status["kv_type"]) == ("ollama", 4096, "q8_0")
    assert (status["kv_bytes"], status["devices"][0]["total"]) == (272 * MIB, 40 * GIB)
    assert "/api/generate" not in server.paths


def test_a_model_that_was_never_pulled_is_named(make_guard, model):
    verdict = make_guard().assess(replace(profile_of(model), name="lama"))
    assert "it has no model 'lama': pull it" in verdict.degraded[0]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model.bind_tools([{"name": "look", "parameters": {}}]),
        lambda model: model.bind(options={"num_ctx": 100, "seed": 1}),
        lambda model: model.with_retry().with_fallbacks([model]),
        lambda model: model.with_structured_output({"title": "Note"}, include_raw=True),
    ],
    ids=["tools", "options", "fallbacks", "structured"],
)
def test_num_ctx_reaches_the_client_inside_a_runnable(server, model, wrap):
    with_num_ctx(wrap(model), 7000).invoke("hello")
    assert (server.loaded, model.num_ctx) == (7000, None)
