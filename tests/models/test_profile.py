import subprocess
import sys

import pytest
from langchain_openai import ChatOpenAI

from langgraph_context.errors import ConfigurationError
from langgraph_context.models.profile import profile_of


@pytest.mark.parametrize(
    ("name", "provider", "window"),
    [
        ("gpt-4o", "openai", 128_000),
        ("openai:gpt-4o", "openai", 128_000),
        ("azure/gpt-4o", "azure", 128_000),
        ("GPT-4o", "openai", 128_000),
        ("anthropic/claude-haiku-4-5", "anthropic", 200_000),
        ("openrouter/anthropic/claude-haiku-4.5", "openrouter", 200_000),
        ("google_genai:gemini-2.5-pro", "gemini", 1_048_576),
        ("hosted_vllm/gpt-4o", "hosted_vllm", None),
        ("mistral:7b", None, None),
        ("a-model-of-our-own", None, None),
    ],
)
def test_a_name_gives_the_provider_and_the_window(name, provider, window):
    profile = profile_of(name)
    assert (profile.provider, profile.window) == (provider, window)


@pytest.mark.parametrize(
    ("name", "rule", "holds"),
    [
        ("claude-sonnet-4-5", "cache_breakpoints", True),
        ("claude-sonnet-4-5", "binds_thinking", False),
        ("claude-opus-5-20260101", "binds_thinking", False),
        ("bedrock/us.anthropic.claude-sonnet-5-5-v1:0", "binds_thinking", True),
        ("claude-fable-5-1", "binds_thinking", True),
        ("gemini-3-pro-preview", "thought_signatures", True),
        ("gemini-2.5-pro", "thought_signatures", False),
        ("ollama/mistral-nemo", "nine_character_ids", True),
        ("ollama/gemma2:9b", "no_system_role", True),
        ("ollama/gemma3:4b", "no_system_role", False),
    ],
)
def test_a_family_brings_its_rules(name, rule, holds):
    assert getattr(profile_of(name).dialect, rule) is holds


SCHEMA = {"title": "answer", "description": "An answer.", "type": "object", "properties": {}}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: model.bind_tools([SCHEMA]),
        lambda model: model.with_retry().with_config(tags=["a"]),
        lambda model: model.with_fallbacks([ChatOpenAI(model="gpt-4", api_key="none")]),
        lambda model: model.with_structured_output(SCHEMA),
        lambda model: model.with_structured_output(SCHEMA, include_raw=True),
    ],
)
def test_a_client_is_read_through_its_wrappers(wrap):
    client = ChatOpenAI(model="gpt-4o", api_key="none", max_tokens=300)
    profile = profile_of(wrap(client))
    assert (profile.litellm_name, profile.window) == ("openai/gpt-4o", 128_000)
    assert profile.reply_tokens == 300
    assert profile.chat_model is client


def test_a_bound_limit_on_replies_wins():
    client = ChatOpenAI(model="gpt-4o", api_key="none", max_tokens=300)
    assert profile_of(client.bind(max_tokens=50)).reply_tokens == 50


@pytest.mark.parametrize(("model", "message"), [(" ", "name is blank"), (5, "The model is a int")])
def test_what_is_no_model_is_refused(model, message):
    with pytest.raises(ConfigurationError, match=message):
        profile_of(model)


def test_describing_and_counting_do_not_import_litellm():
    script = (
        "import sys; from langgraph_context.models import counting, profile; "
        "counting.counter_for(profile.profile_of('gpt-4o')).text('hi'); "
        "print('litellm' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
