import json

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from langgraph_context.working.identifiers import (
    identifiers,
    likeliest_identifiers,
    rank_identifiers,
)
from tests.support.texts import log_of


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Order #48213 is for kim_lee_77.", ["#48213", "kim_lee_77"]),
        ("Booking QXJRTB leaves on 2031-04-09.", ["QXJRTB", "2031-04-09"]),
        ("See src/app/main.py:41: and /etc/hosts.", ["src/app/main.py", "/etc/hosts"]),
        (
            "Mail a.b@example.org (https://example.org/x?y=1).",
            ["a.b@example.org", "https://example.org/x?y=1"],
        ),
        ("订单号是AB12345，请查询", ["AB12345"]),
        ('{"id": "pluto", "seat_no": "14C-X", "parent_id": null}', ["pluto", "14C-X"]),
        ("It took 250ms, cost $4.50 and ended at 10:30 in 2024.", []),
        ("Plain words, and Names, are not identifiers.", []),
    ],
)
def test_identifiers_are_found_in_prose_and_json(text, expected):
    assert identifiers(text) == expected


def test_a_long_listing_does_not_push_out_the_only_value_of_another_kind():
    listing = json.dumps([{"sku": f"SKU{n}"} for n in range(1000, 1200)] + [{"cart": "c_7f3a9"}])
    log = log_of(
        ("user", "I am cust_4471."),
        AIMessage("", tool_calls=[{"name": "search", "args": {}, "id": "1"}]),
        ToolMessage(listing, tool_call_id="1"),
    )
    ranked = rank_identifiers(log)
    assert ranked[0] == "cust_4471"
    assert "c_7f3a9" in ranked[:5]


def test_what_a_call_used_outranks_what_a_result_only_listed():
    log = log_of(
        ("user", "Go on."),
        AIMessage("", tool_calls=[{"name": "get", "args": {"key": "zz_900"}, "id": "1"}]),
        ToolMessage("near aa_100", tool_call_id="1"),
    )
    assert rank_identifiers(log) == ["zz_900", "aa_100"]


def test_carried_identifiers_stay_in_the_ranking():
    assert rank_identifiers(log_of(("user", "Hello.")), ["ab_12", "XK42"]) == ["ab_12", "XK42"]


def test_the_codes_at_the_end_of_a_record_come_before_its_dates_and_labels():
    record = {"line1": "USA", "born": "1970-06-06", "tier": "gold_plus", "orders": ["K7Q2ZP"]}
    assert likeliest_identifiers(json.dumps(record)) == ["K7Q2ZP", "1970-06-06", "USA", "gold_plus"]
