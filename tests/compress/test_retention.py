import pytest

from langgraph_context.compress.retention import restore_missing, retention
from tests.support.texts import COUNTER, log_of


def restored(summary, said, previous="", limit=200):
    log = log_of(("user", said))
    return restore_missing(summary, log, previous, limit=limit, count=COUNTER.text)


@pytest.mark.parametrize(
    ("summary", "share"),
    [
        ("Paris: ingrid paid 1200 for INV-77.", 1.0),
        ("Ingrid paid 1,200.", 0.5),
        ("Someone paid 12000 for INV-771.", 0.0),
    ],
)
def test_retention_is_the_share_of_names_numbers_and_identifiers(summary, share):
    assert retention("Then Ingrid paid 1,200 for INV-77 in Paris.", summary) == share


def test_a_source_with_no_details_is_fully_retained():
    assert retention("well, fine", "ok") == 1.0


def test_a_dropped_identifier_comes_back_in_its_sentence():
    assert restored("A refund is wanted.", "Hello there. My order is ORD-5521.") == (
        "A refund is wanted.\nuser: My order is ORD-5521."
    )


def test_what_a_rewriting_dropped_from_the_earlier_summary_comes_back():
    assert restored("New notes.", "Hello.", "The gate code is 88213.") == (
        "New notes.\nThe gate code is 88213."
    )


def test_a_complete_summary_is_left_alone():
    assert restored("Order ORD-5521.", "My order is ORD-5521. I have 2 cats.") == "Order ORD-5521."


def test_nothing_comes_back_without_room():
    assert (
        restored("A refund is wanted.", "My order is ORD-5521.", limit=8) == "A refund is wanted."
    )
