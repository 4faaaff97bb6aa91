import pytest
from langchain_core.messages import AIMessage, HumanMessage

from langgraph_context.models.catalogue import Prices
from langgraph_context.replay.bill import Bill, shared_messages

PRICES = Prices(input=1, output=5, cache_read=0.1, cache_write=1.25, cache_minimum=1000)


def bill(prompt, shared):
    return Bill.of_call(prompt=prompt, shared=shared, reply=10, budget=2500, prices=PRICES)


@pytest.mark.parametrize(
    ("prompt", "shared", "cost"), [(3000, 2000, 1500), (2000, 999, 2550), (800, 700, 850)]
)
def test_only_a_prefix_above_the_providers_minimum_is_cached(prompt, shared, cost):
    assert bill(prompt, shared).cost == cost


def test_bills_add_up_and_keep_the_largest_prompt():
    total = Bill.total([bill(2000, 0), bill(3000, 2000)])
    assert (total.tokens, total.largest_prompt, total.calls_over_budget) == (5000, 3000, 1)
    assert (total.cache_reuse, total.cost, total.cost_without_cache) == (0.4, 4050, 5100)


def test_a_cache_marker_is_no_edit_and_a_changed_word_is():
    marked = HumanMessage([{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}])
    previous = [marked, AIMessage("Hello"), HumanMessage("Bye")]
    assert (
        shared_messages(previous, [HumanMessage("Hi"), AIMessage("Hello"), HumanMessage("By")]) == 2
    )
