import threading

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from langgraph_context import ContextManager, GuardSettings, MemorySettings
from langgraph_context.errors import ConfigurationError
from langgraph_context.gpu.devices import GIB, Device
from langgraph_context.metrics import instrument
from tests.support.chats import chat
from tests.support.models import FakeModel, scripted

LONG = chat(30)[:-1]
SUMMARY = "They spoke of the garden, the river and the market, from Turn 0 on."


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture
def value(registry):
    return lambda name, **labels: registry.get_sample_value(f"langgraph_context_{name}", labels)


def test_tokens_compactions_and_recalls_are_counted(registry, value):
    with ContextManager(window=2000, memory=MemorySettings()) as ctx:
        instrument(ctx, registry)
        short = ctx.compile(LONG[:1], "Be brief.").token_usage
        long = ctx.compile(LONG, "Be brief.").token_usage
    assert (value("prompts_total"), value("degraded_prompts_total")) == (2, 0)
    for section in ("system", "tools", "session", "memory", "task"):
        assert value("prompt_tokens_sum", section=section) == short[section] + long[section]
    assert value("budget_ratio_bucket", le="0.1") == 1
    assert value("compactions_total", strategy="hybrid", reason="threshold") == 1
    assert value("compaction_seconds_count", summary="extractive") == 1
    assert value("recall_seconds_count") == 1
    assert value("recall_seconds_sum") > 0


def test_a_late_summary_degrades_one_prompt_and_is_no_second_compaction(registry, value):
    may_answer = threading.Event()
    summarizer = FakeModel(reply=lambda _: may_answer.wait(60) and SUMMARY)
    with ContextManager(window=2000, summarizer=summarizer) as ctx:
        instrument(ctx, registry)
        ctx.compile(LONG)
        may_answer.set()
        ctx.flush()
        assert SUMMARY in ctx.compile(LONG).receipt.summary
    assert value("degraded_prompts_total") == 1
    assert value("compactions_total", strategy="hybrid", reason="threshold") == 1
    assert value("compaction_seconds_count", summary="model") == 1


def test_a_failing_summariser_is_counted(registry, value):
    summarizer = FakeModel(reply=scripted(TimeoutError()))
    with ContextManager(window=2000, summarizer=summarizer, background=False) as ctx:
        instrument(ctx, registry)
        ctx.compile(LONG)
    assert (value("summariser_failures_total"), value("degraded_prompts_total")) == (1, 1)


def test_guard_actions_are_counted(registry, value):
    card = Device(total=100 * GIB, available=8 * GIB)
    guard = GuardSettings(probe=lambda: card, timeout_seconds=60)
    with ContextManager(window=8000, guard=guard) as ctx:
        instrument(ctx, registry)
        ctx.compile(LONG[:1])
    assert value("guard_actions_total", action="shrink") == 1


@pytest.mark.parametrize("by_tenant", [False, True])
def test_no_thread_or_user_is_named_and_a_tenant_only_on_request(registry, by_tenant):
    with ContextManager(window=2000, memory=MemorySettings()) as ctx:
        instrument(ctx, registry, by_tenant=by_tenant)
        ctx.compile(LONG, tenant_id="acme", thread_id="monday", user_id="u1")
    page = generate_latest(registry).decode()
    assert [name in page for name in ("acme", "monday", "u1")] == [by_tenant, False, False]


def test_managers_share_a_registry_and_each_counts_once(registry, value):
    with ContextManager() as first, ContextManager() as second:
        for ctx in (first, first, second):
            instrument(ctx, registry)
        first.compile(LONG[:1])
        second.compile(LONG[:1])
        with pytest.raises(ConfigurationError, match="by_tenant=False"):
            instrument(second, registry, by_tenant=True)
    assert value("prompts_total") == 2
