"""This library and its peers as middleware for `create_agent`, each set up for the same budget."""

import contextlib
import functools
import tempfile
from collections.abc import Callable

from deepagents.backends import FilesystemBackend
from deepagents.middleware.summarization import SummarizationMiddleware as DeepSummarization
from langchain.agents.middleware import SummarizationMiddleware, wrap_model_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langmem.short_term import summarize_messages

from langgraph_context import ContextManager
from tests.support.checker import prompt_size

OURS = "langgraph-context"

# This library's defaults: the prompt's share of the window, and when and how deep to cut.
BUDGET, TRIGGER, KEEP = 0.9, 0.8, 0.3


class Model(BaseChatModel):
    """Answers with `reply(prompt)`, which gives a message or its text."""

    reply: Callable

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        answer = self.reply(messages)
        message = AIMessage(answer) if isinstance(answer, str) else answer
        return ChatResult(generations=[ChatGeneration(message=message)])


@contextlib.contextmanager
def ours(summarizer, window, fixed=0, background=False):
    with ContextManager(window=window, summarizer=summarizer, background=background) as ctx:
        yield ctx.middleware()


def _peer_options(window, fixed):
    """Peers get a real tokenizer, and may read as much as their summariser can take."""
    room = window * BUDGET - fixed
    return {
        "trigger": ("tokens", int(room * TRIGGER)),
        "keep": ("tokens", int(room * KEEP)),
        "token_counter": _size_of_conversation,
        "trim_tokens_to_summarize": int(window * TRIGGER),
    }


def _size_of_conversation(messages):
    return prompt_size([message for message in messages if message.type != "system"])


@contextlib.contextmanager
def langchain(summarizer, window, fixed=0):
    yield SummarizationMiddleware(summarizer, **_peer_options(window, fixed))


@contextlib.contextmanager
def deepagents(summarizer, window, fixed=0):
    with tempfile.TemporaryDirectory() as folder:
        backend = FilesystemBackend(folder, virtual_mode=True)
        yield DeepSummarization(summarizer, backend=backend, **_peer_options(window, fixed))


@contextlib.contextmanager
def langmem(summarizer, window, fixed=0):
    room = int(window * BUDGET - fixed)
    running = None

    @wrap_model_call
    def summarize(request, handler):
        nonlocal running
        result = summarize_messages(
            request.messages,
            running_summary=running,
            model=summarizer,
            max_tokens=room,
            max_tokens_before_summary=int(room * TRIGGER),
            max_summary_tokens=int(room * (1 - TRIGGER)),
            token_counter=prompt_size,
        )
        running = result.running_summary or running
        return handler(request.override(messages=result.messages))

    yield summarize


#: Each takes a summariser, a window, and the tokens of the system prompt and tools.
PEERS = {"LangChain": langchain, "deepagents": deepagents, "langmem": langmem}
ours_in_background = functools.partial(ours, background=True)
