"""What this process remembers of recent conversations, so that a turn reads only what is new."""

import threading
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from cachetools import LRUCache

from langgraph_context.pipeline.call import Agent
from langgraph_context.scope import Scope
from langgraph_context.working.convert import expand
from langgraph_context.working.log import Log, fingerprint_of
from langgraph_context.working.plan import Plan
from langgraph_context.working.tokens import TokenCounter

# In tokens. A message's objects weigh about as much as this many tokens of text.
_CAPACITY = 16_000_000
_MESSAGE_WEIGHT = 400
_MAX_CONVERSATIONS = 256
_AGENTS_A_CONVERSATION = 16
# With no thread id, this many messages tell conversations apart.
_OPENING_MESSAGES = 3

Key = tuple[str, str | None, str | None, str]


@dataclass(slots=True)
class Conversation:
    """Plans are kept for callers that have nowhere else to keep them. Digests check each use."""

    opening: str
    log: Log
    plans: LRUCache[str, tuple[Agent, Plan]] = field(
        default_factory=lambda: LRUCache(_AGENTS_A_CONVERSATION)
    )


class Conversations:
    def __init__(self) -> None:
        self._cache: LRUCache[Key, Conversation] = LRUCache(_CAPACITY, _weight)
        self._lock = threading.Lock()

    def read(self, scope: Scope, items: list[Any], counter: TokenCounter) -> tuple[Log, str]:
        """Return the log of these messages, and a name for how it opens."""
        key = _key(scope, _opening(scope, items))
        with self._lock:
            known = self._cache.get(key) or Conversation(key[-1], Log(counter))
        log = (known.log if known.log.counter is counter else Log(counter)).updated(items)
        with self._lock:
            known.log = log
            self._cache[key] = known
        return log, known.opening

    def last_plan(self, scope: Scope, opening: str, agent: str) -> Plan | None:
        with self._lock:
            known = self._cache.get(_key(scope, opening))
            return known.plans[agent][1] if known and agent in known.plans else None

    def remember(self, scope: Scope, opening: str, agent: Agent, plan: Plan) -> None:
        with self._lock:
            if known := self._cache.get(_key(scope, opening)):
                known.plans[agent.key] = agent, plan

    def plans_on(self, scope: Scope, items: list[Any]) -> list[tuple[Agent, Plan]]:
        """Return the agents that have run on these messages, the one that saw most first."""
        key = _key(scope, _opening(scope, items))
        with self._lock:
            plans = list(known.plans.values()) if (known := self._cache.get(key)) else []
        return sorted(plans, key=lambda pair: -pair[1].turn.length)

    def agent_of(self, scope: Scope, key: str) -> Agent | None:
        """Return the agent as it last ran on this thread, if that was in this process."""
        with self._lock:
            # Reading a value counts as a use, so other threads' are left alone.
            own = [each for each in self._cache if each[:2] == (scope.tenant, scope.thread_id)]
            for each in reversed(own):
                if pair := self._cache[each].plans.get(key):
                    return pair[0]
        return None

    def forget(self, scope: Scope) -> None:
        """Drop a thread's conversations, or a whole tenant's if the scope has no thread."""
        with self._lock:
            for key in list(self._cache):
                if key[0] == scope.tenant and scope.thread_id in (None, key[1]):
                    del self._cache[key]

    def clear(self) -> None:
        with self._lock:
            self._cache.clear()


def _key(scope: Scope, opening: str) -> Key:
    return scope.tenant, scope.thread_id, None if scope.thread_id else scope.user_id, opening


def _opening(scope: Scope, items: list[Any]) -> str:
    messages = (message for index, item in enumerate(items) for message in expand(item, index))
    spoken = (message for message in messages if message.type != "system")
    first = islice(spoken, _OPENING_MESSAGES if scope.thread_id is None else 1)
    return "".join(fingerprint_of(message)[:12] for message in first)


def _weight(conversation: Conversation) -> int:
    log = conversation.log
    weight = log.tokens_before(len(log)) + _MESSAGE_WEIGHT * len(log)
    return min(max(weight, _CAPACITY // _MAX_CONVERSATIONS), _CAPACITY)
