"""A state's values as readable JSON, and back. Reading builds only the types that are named here.

What JSON lacks becomes `{"$type": name, "value": ...}`. An object of any other class is written as
its fields, or else as its text, and comes back as that.
"""

import base64
import dataclasses
import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from langchain_core import messages
from langchain_core.documents import Document
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.types import Overwrite
from pydantic import BaseModel

from langgraph_context.logs import Logger

log = Logger(__name__)

_TAG = "$type"

_MESSAGES: dict[str, type[messages.BaseMessage]] = {
    kind.model_fields["type"].default: kind
    for kind in (
        messages.HumanMessage,
        messages.AIMessage,
        messages.SystemMessage,
        messages.ToolMessage,
        messages.ChatMessage,
        messages.FunctionMessage,
        messages.RemoveMessage,
        messages.HumanMessageChunk,
        messages.AIMessageChunk,
        messages.SystemMessageChunk,
        messages.ToolMessageChunk,
        messages.ChatMessageChunk,
        messages.FunctionMessageChunk,
    )
}


def dump_message(message: messages.BaseMessage) -> dict[str, Any]:
    """Return a message's fields, without those that are as in a blank one."""
    defaults = type(message).model_fields
    fields = {
        name: value
        for name, value in message
        if name not in defaults
        or not _is_blank(value)
        or defaults[name].get_default(call_default_factory=True) != value
    }
    return {name: dump(value) for name, value in {"type": message.type, **fields}.items()}


def load_message(fields: Mapping[str, Any]) -> messages.BaseMessage:
    values = {name: load(value) for name, value in fields.items()}
    kind = _MESSAGES.get(values["type"], messages.BaseMessage)
    return kind(id=values["id"]) if kind is messages.RemoveMessage else kind(**values)


# A subclass stands before its parent.
_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "message": (messages.BaseMessage, dump_message, load_message),
    "document": (Document, lambda v: dump(dict(v)), lambda v: Document(**load(v))),
    "snapshot": (_DeltaSnapshot, lambda v: dump(v.value), lambda v: _DeltaSnapshot(load(v))),
    "overwrite": (Overwrite, lambda v: dump(v.value), lambda v: Overwrite(load(v))),
    "float": (float, repr, float),
    "bytes": (bytes, lambda v: base64.b64encode(v).decode(), base64.b64decode),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (
        timedelta,
        lambda v: [v.days, v.seconds, v.microseconds],
        lambda v: timedelta(*v),
    ),
    "uuid": (UUID, str, UUID),
    "decimal": (Decimal, str, Decimal),
    "set": (set, lambda v: dump(list(v)), lambda v: set(load(v))),
    "frozenset": (frozenset, lambda v: dump(list(v)), lambda v: frozenset(load(v))),
    "tuple": (tuple, lambda v: dump(list(v)), lambda v: tuple(load(v))),
    "pairs": (Mapping, lambda v: dump([*map(list, v.items())]), lambda v: dict(load(v))),
}


def dump(value: Any) -> Any:
    if isinstance(value, Enum):
        return dump(value.value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list):
        return [dump(item) for item in value]
    if isinstance(value, dict) and _TAG not in value and all(type(key) is str for key in value):
        return {key: dump(item) for key, item in value.items()}
    for name, (kind, write, _) in _TYPES.items():
        if isinstance(value, kind):
            return {_TAG: name, "value": write(value)}
    log.warning("exported_without_its_class", type=type(value).__name__)
    if isinstance(value, BaseModel):
        return dump(dict(value))
    if dataclasses.is_dataclass(value):
        return {f.name: dump(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return dump(value.tolist()) if hasattr(value, "tolist") else str(value)


def load(value: Any) -> Any:
    if isinstance(value, list):
        return [load(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _TAG in value:
        return _TYPES[value[_TAG]][2](value["value"])
    return {key: load(item) for key, item in value.items()}


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, dict | list) and not value)
