import pytest

from benchmarks import crashes


@pytest.mark.system
def test_killing_the_worker_or_the_server_loses_and_doubles_no_acknowledged_turn():
    results = crashes.measure(quick=True)

    assert results["acknowledged"] >= 6
    assert (results["lost"], results["doubled"], results["unanswered"]) == (0, 0, 0)


def test_the_audit_notices_a_lost_and_a_doubled_turn():
    stored = ["a", "re: a", "a", "re: a", "b", "c", "re: c"]

    assert crashes.audit(["a", "b", "c"], stored) == {"lost": 1, "doubled": 2, "unanswered": 1}
