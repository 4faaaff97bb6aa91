"""Finding the conversations in a file, in whatever shape they were exported."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_context.errors import InputError
from langgraph_context.replay.spellings import PIECE, is_event, is_message, respelled, snake
from langgraph_context.textfiles import Record, read_records
from langgraph_context.working.convert import expand
from langgraph_context.working.frame import tool_schemas
from langgraph_context.working.messages import blocks_of, created_at
from langgraph_context.working.repair import with_content

_LIST_KEYS = ("messages", "conversation", "conversations", "contents", "input", "history")
_SYSTEM_KEYS = ("system", "system_prompt", "instructions", "system_instruction")
_NAME_KEYS = ("id", "thread_id", "session_id", "conversation_id", "custom_id", "title")
_SHAPES = 'Give messages, each with a "role" and "content", or objects with a "messages" list.'


@dataclass(frozen=True, slots=True, kw_only=True)
class Recording:
    """One conversation as it was recorded, defects and reported usage included."""

    name: str
    messages: tuple[BaseMessage, ...]
    tools: tuple[dict[str, Any], ...] = ()
    model: str | None = None

    @property
    def calls(self) -> int:
        return sum(message.type == "ai" for message in self.messages)

    @property
    def unread_times(self) -> list[object]:
        """The times that messages state in no form that can be read without a guess."""
        undated = (message for message in self.messages if created_at(message) is None)
        return [time for m in undated if (time := m.response_metadata.get("created_at"))]


class _Node(NamedTuple):
    """A value inside a record, which knows the way to its own line."""

    value: Any
    record: Record
    path: tuple[str | int, ...] = ()

    def error(self, cause: str) -> InputError:
        return self.record.error(cause, at=self.path)

    def members(self) -> dict[str, "_Node"]:
        """Return an object's members that are not null, by their keys in snake case."""
        members = self.value.items() if isinstance(self.value, dict) else ()
        return {snake(key): self._child(key) for key, value in members if value is not None}

    def items(self) -> list["_Node"]:
        return [self._child(index) for index in range(len(self.value))]

    def _child(self, key: str | int) -> "_Node":
        return _Node(self.value[key], self.record, (*self.path, key))


def read_recordings(path: str | Path) -> list[Recording]:
    """Read every conversation in a file. A fault raises an `InputError` with its line and cause."""
    nodes = [_Node(record.value, record) for record in read_records(path)]
    stem = "input" if path == "-" else Path(path).name.partition(".")[0]
    found = [(about, items) for about, items in _conversations(nodes, {}) if items]
    if not found:
        raise InputError(f"{path} holds no messages. {_SHAPES}")
    return [
        _recording(about, items, stem if len(found) == 1 else f"{stem}-{number}")
        for number, (about, items) in enumerate(found, 1)
    ]


_Conversation = tuple[dict[str, _Node], Sequence[_Node]]


def _conversations(nodes: Sequence[_Node], about: dict[str, _Node]) -> Iterator[_Conversation]:
    """Read a list of messages or of conversations. `about` is what stood around the list."""
    loose = [node for node in nodes if not _holds_messages(node)]
    if len(loose) == len(nodes):
        yield about, [node for node in nodes if not is_event(node.value)]
        return
    if loose:
        raise loose[0].error(
            'this has no "messages" list, unlike the conversations beside it. Keep single '
            "messages and whole conversations in separate files."
        )
    shared = {key: node for key, node in about.items() if len(nodes) == 1 or key not in _NAME_KEYS}
    for node in nodes:
        if isinstance(node.value, list):
            yield from _conversations(node.items(), shared)
        elif inner := _inner(node):
            items = inner.items() if isinstance(inner.value, list) else [inner]
            yield from _conversations(items, shared | node.members())


def _holds_messages(node: _Node) -> bool:
    if is_message(node.value):
        return False
    return isinstance(node.value, list) or _inner(node) is not None


def _inner(node: _Node) -> _Node | None:
    """Find an object's messages: under a usual key, or else wherever some are."""
    members = node.members()
    if "messages" in members and not isinstance(members["messages"].value, list):
        raise members["messages"].error(f'"messages" is not a list. {_SHAPES}')
    for key in _LIST_KEYS:
        if key in members and isinstance(members[key].value, list):
            return members[key]
    for member in members.values():
        if isinstance(member.value, dict) and _holds_messages(member):
            return member
        if member.value and isinstance(member.value, list):
            first = member.items()[0]
            if isinstance(first.value, dict) and (is_message(first.value) or _inner(first)):
                return member
    return None


def _recording(about: dict[str, _Node], items: Sequence[_Node], name: str) -> Recording:
    messages = _system(about)
    for number, node in enumerate(items, 1):
        for message in _read(node, number):
            if messages and _continues(messages[-1], message):
                message = _joined(messages.pop(), message)
            messages.append(message)
    for message in messages:
        message.additional_kwargs.pop(PIECE, None)
    return Recording(
        name=_text(about, _NAME_KEYS) or name,
        messages=tuple(messages),
        tools=_tools(about.get("tools") or about.get("functions")),
        model=_text(about, ("model",)),
    )


def _read(node: _Node, number: int) -> list[BaseMessage]:
    if not isinstance(node.value, dict) and not is_message(node.value):
        raise node.error(f"item {number} is not a message. {_SHAPES}")
    try:
        return [message for item in respelled(node.value) for message in expand(item, number)]
    except InputError as error:
        raise node.error(f"m{str(error)[1:]}") from None


def _system(about: dict[str, _Node]) -> list[BaseMessage]:
    node = next((about[key] for key in _SYSTEM_KEYS if key in about), None)
    if node is None:
        return []
    has_parts = isinstance(node.value, dict) and "parts" in node.value
    fields = node.value if has_parts else {"content": node.value}
    return _read(node._replace(value=fields | {"role": "system"}), 0)


def _continues(previous: BaseMessage, message: BaseMessage) -> bool:
    """Say whether two messages are pieces of one reply, which came from one call."""
    if not previous.type == message.type == "ai":
        return False
    in_pieces = PIECE in previous.additional_kwargs or PIECE in message.additional_kwargs
    return in_pieces or (message.id is not None and message.id == previous.id)


def _joined(first: BaseMessage, second: BaseMessage) -> BaseMessage:
    calls = [
        c for piece in (first, second) if isinstance(piece, AIMessage) for c in piece.tool_calls
    ]
    whole = with_content(second, [*blocks_of(first), *blocks_of(second)])
    return whole.model_copy(update={"tool_calls": calls})


def _tools(node: _Node | None) -> tuple[dict[str, Any], ...]:
    if node is None or not node.value:
        return ()
    if not isinstance(node.value, list):
        raise node.error('"tools" is not a list. Give a list of JSON schemas.')
    schemas: list[dict[str, Any]] = []
    for item in node.items():
        declared = item.members().get("function_declarations")
        try:
            schemas += _tools(declared) if declared else tool_schemas([item.value])
        except (InputError, AttributeError):
            raise item.error("this tool is not a JSON schema with a name.") from None
    return tuple(schemas)


def _text(about: dict[str, _Node], keys: Sequence[str]) -> str | None:
    values = (about[key].value for key in keys if key in about)
    texts = (str(value).strip() for value in values if isinstance(value, str | int))
    return next(filter(None, texts), None)
