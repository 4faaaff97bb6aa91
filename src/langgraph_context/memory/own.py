"""Memory as a model may use it: it reads what its user may, and changes only what they own."""

from dataclasses import replace

from langgraph_context.errors import NotFoundError
from langgraph_context.memory import rows
from langgraph_context.memory.entry import MemoryEntry
from langgraph_context.memory.passages import best_excerpt
from langgraph_context.memory.rows import Row
from langgraph_context.memory.selection import recallable
from langgraph_context.memory.shelf import Shelf
from langgraph_context.memory.terms import terms
from langgraph_context.postgres.text import checked_id
from langgraph_context.scope import Scope

_RESULT_CHARACTERS = 1300


class OwnMemory:
    def __init__(self, shelf: Shelf, scope: Scope) -> None:
        self._shelf = shelf.in_a_turn()
        self._scope = scope
        self._readable = recallable(scope, across_agents=shelf.settings.across_agents)
        self._writable = self._readable.where_given("user_id = {}", scope.user_id)

    def remember(self, fact: str, replaces: str | None) -> str:
        scope = self._scope
        entry = MemoryEntry(
            content=fact,
            user_id=scope.user_id,
            agent_id=scope.agent_id,
            metadata={"source": {"thread_id": scope.thread_id}} if scope.thread_id else {},
        )
        return self._shelf.keep_one(rows.checked(Row(entry)), self._writable, supersedes=replaces)

    def recall(self, query: str, limit: int) -> list[MemoryEntry]:
        found = self._shelf.find(self._readable, query, limit) if query.strip() else []
        wanted = set(terms(query))
        return [
            replace(
                entry, content=best_excerpt(entry.content, wanted, characters=_RESULT_CHARACTERS)
            )
            for entry, *_ in found
        ]

    def forget(self, memory_id: str) -> None:
        one = self._writable.where("memory_id = {}", checked_id(memory_id.strip(), "memory_id"))
        with self._shelf.database.transaction(one.tenant) as conn:
            if not rows.delete(conn, one):
                raise NotFoundError("This user has no memory with that id. Find it with recall.")
