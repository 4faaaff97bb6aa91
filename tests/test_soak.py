import pytest

from benchmarks import soak
from benchmarks.soak_agent import Talker, foreign_marks


@pytest.mark.system
def test_under_faults_no_turn_is_lost_nothing_leaks_and_every_prompt_is_valid():
    results = soak.measure(quick=True)

    assert {name: n for name, n in results["Must be zero"].items() if n} == {}
    assert results["Load"]["acknowledged turns"] == 96
    assert results["Load"]["prompts with text from elsewhere"] > 0
    faults = results["Faults"]
    assert (
        min(faults["server restarts"], faults["summariser faults"], faults["embedder faults"]) > 0
    )


def test_the_audit_notices_a_lost_a_doubled_and_a_misplaced_turn():
    acknowledged = [("a", "re a"), ("b", "re b"), ("c", "re c")]

    found = soak.audit(acknowledged, ["c", "re c", "a", "re a", "a", "b"])

    assert found == {"turns lost": 1, "turns stored twice": 1, "turns out of order": 1}


def test_another_tenants_or_users_words_are_a_leak_and_the_users_own_are_not():
    text = "LK-org1-t0-3 LK-org1-t1-memory LK-org1-t2-0 LK-org11-t0-3"

    assert foreign_marks(text, Talker("org1", "t0")) == 2
