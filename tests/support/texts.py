"""Logs to summarise, counted with a real tokenizer."""

import random

from benchmarks.filler import fact, small_talk
from langgraph_context.working.log import Log
from langgraph_context.working.tokens import TokenCounter
from tests.support.checker import text_size

COUNTER = TokenCounter(text_size, "cl100k_base")


def log_of(*messages):
    return Log.of(list(messages), COUNTER)


def chat(turns, said=None, sentences=4):
    """Return turns of small talk. `said` adds to the user's message in some of them."""
    rng = random.Random(turns)
    messages = []
    for turn in range(turns):
        extra = (said or {}).get(turn, "")
        messages.append(("user", f"{small_talk(rng, sentences)} {extra}".strip()))
        messages.append(("assistant", small_talk(rng, sentences)))
    return messages


def chat_with_facts(turns, *, first=0, sentences=4):
    """Return a log in which each turn holds one fact, and the facts."""
    facts = [fact(first + turn) for turn in range(turns)]
    return log_of(*chat(turns, dict(enumerate(facts)), sentences)), facts
