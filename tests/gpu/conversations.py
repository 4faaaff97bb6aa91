"""Conversations of a given size, and a record of what a model was sent."""

import random

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage

THREAD = {"configurable": {"thread_id": "1"}}

_WORDS = (
    "the crew left north gate with four boxes of salt and came back after dark by old river road "
    "while rain fell on our small farm near town"
)


def sentence(number, words):
    """Return a text that is its own, in words that are one token each."""
    return f"Day {number}: {' '.join(random.Random(number).choices(_WORDS.split(), k=words - 2))}."


def history(messages, words, start=0):
    """Return an odd number of messages, so that the last is the user's."""
    numbers = range(start, start + (messages | 1))
    return [(AIMessage if (n - start) % 2 else HumanMessage)(sentence(n, words)) for n in numbers]


class Calls(BaseCallbackHandler):
    """Keeps each prompt with its reply, and each error."""

    def __init__(self):
        self.prompts, self.replies, self.errors = [], [], []

    def on_chat_model_start(self, _, messages, **__):
        self.prompts.append(messages[0])

    def on_llm_end(self, response, **_):
        self.replies.append(response.generations[0][0].message)

    def on_llm_error(self, error, **_):
        self.errors.append(error)

    @property
    def reported(self):
        return [reply.usage_metadata["input_tokens"] for reply in self.replies]
