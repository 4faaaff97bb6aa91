"""The real clients, each pointed at a loopback server's URL."""

from langgraph_context.models.clients import chat_model

KEY = "no-key-is-needed"


def _openai(model, **options):
    def make(url):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model=model, base_url=f"{url}/v1", api_key=KEY, max_retries=0, **options)

    return make


def _anthropic(model):
    def make(url):
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model=model, base_url=url, api_key=KEY, max_tokens=200, max_retries=0)

    return make


def _gemini(url):
    from langchain_google_genai import ChatGoogleGenerativeAI

    return ChatGoogleGenerativeAI(
        model="gemini-3-pro-preview", base_url=url, api_key=KEY, max_retries=1
    )


def _litellm(model):
    return lambda url: chat_model(model, api_base=url, api_key=KEY, max_retries=1)


CLIENTS = {
    "openai": _openai("gpt-4o"),
    "openai-responses": _openai("gpt-5", use_responses_api=True),
    "mistral-template": _openai("mistral-nemo"),
    "gemma-template": _openai("gemma-2-9b-it"),
    "anthropic": _anthropic("claude-haiku-4-5"),
    "anthropic-binding": _anthropic("claude-sonnet-5-5"),
    "gemini": _gemini,
    "litellm-openai": _litellm("openai/gpt-4o"),
    "litellm-anthropic": _litellm("anthropic/claude-sonnet-5-5"),
    "litellm-gemini": _litellm("gemini/gemini-3-pro-preview"),
}
