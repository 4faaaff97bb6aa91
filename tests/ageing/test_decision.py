import pytest

from langgraph_context.ageing.decision import Facts, decide
from langgraph_context.ageing.levels import Shape
from langgraph_context.ageing.policy import AgeingPolicy
from langgraph_context.errors import ConfigurationError

SHORT = Shape(messages=5, pins=0, exchanges=1)
LONG = Shape(messages=5000, pins=0, exchanges=2500)
LONG_AND_PINNED = Shape(messages=5000, pins=1, exchanges=2500)


def decision(days, shape=SHORT, policy=None, **facts):
    return decide(Facts(idle_days=days, shape=shape, **facts), policy or AgeingPolicy())


@pytest.mark.parametrize("shape", [SHORT, LONG])
@pytest.mark.parametrize(
    ("days", "level"),
    [
        (-3, None),
        (6.9, None),
        (29.9, None),
        (30, "key_points"),
        (89.9, "key_points"),
        (90, "summary"),
        (364.9, "summary"),
        (365, "metadata"),
    ],
)
def test_levels_follow_the_days_since_the_last_activity(shape, days, level):
    assert decision(days, shape).due == level


def test_a_high_score_slows_ageing_and_the_reason_says_so():
    assert decision(59, LONG_AND_PINNED).due is None
    assert str(decision(100, LONG_AND_PINNED)) == (
        "Idle for 100 days, which count as 50 at a score of 0.5 or more: the key points level is "
        "due. Retention score 0.70 (pins 0.30, length 0.20, exchanges 0.20)."
    )


def test_recent_recall_keeps_a_long_thread_whole_until_it_fades():
    assert decision(400, LONG, days_since_recall=1).due is None
    assert decision(400, LONG, days_since_recall=300).due == "metadata"


@pytest.mark.parametrize("facts", [{"importance": 1.0}, {"unfinished": True}])
def test_an_important_or_unfinished_thread_never_ages(facts):
    assert decision(9000, **facts).due is None


def test_a_level_is_reached_once_unless_the_thread_was_continued():
    assert decision(100, level="summary").due is None
    assert decision(40, level="summary", continued=True).due == "key_points"


def test_a_level_can_be_left_out():
    assert decision(9000, policy=AgeingPolicy(metadata_days=None)).due == "summary"


@pytest.mark.parametrize(
    "fields",
    [{"key_points_days": 3}, {"summary_days": 400}, {"summary_share": 0.8}, {"slow_at": 0.9}],
)
def test_a_policy_out_of_order_is_refused(fields):
    with pytest.raises(ConfigurationError, match=next(iter(fields))):
        AgeingPolicy(**fields)
