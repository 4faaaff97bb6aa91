import pytest
from langchain_core.messages import AIMessage, HumanMessage

from langgraph_context.models.usage import reported_input_tokens, without_usage

REPORTS = [
    {"usage_metadata": {"input_tokens": 900, "output_tokens": 5, "total_tokens": 905}},
    {"response_metadata": {"token_usage": {"prompt_tokens": 900}}},
    {"response_metadata": {"prompt_eval_count": 900}},
    {"response_metadata": {"usage": {"inputTokens": 100, "cacheReadInputTokens": 800}}},
    {"additional_kwargs": {"usageMetadata": {"promptTokenCount": 900}}},
    {
        "additional_kwargs": {
            "usage": {
                "input_tokens": 10,
                "cache_read_input_tokens": 800,
                "cache_creation_input_tokens": 90,
            }
        }
    },
]


@pytest.mark.parametrize("fields", REPORTS)
def test_the_whole_prompt_is_read_in_each_providers_spelling(fields):
    assert reported_input_tokens(AIMessage("hi", **fields)) == 900


@pytest.mark.parametrize("fields", REPORTS)
def test_a_copy_without_usage_reports_nothing(fields):
    reply = AIMessage("hi", **fields)
    assert reported_input_tokens(without_usage(reply)) is None
    assert reported_input_tokens(reply) == 900


@pytest.mark.parametrize("tokens", [0, -1, None, "900", True])
def test_a_figure_that_is_no_count_is_no_report(tokens):
    reply = AIMessage("hi", response_metadata={"usage": {"input_tokens": tokens}})
    assert reported_input_tokens(reply) is None


def test_only_a_reply_can_report():
    assert reported_input_tokens(HumanMessage("hi", **REPORTS[1])) is None
