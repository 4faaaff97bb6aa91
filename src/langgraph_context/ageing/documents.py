"""Exported sessions as plain data: joining an archived original to what came after it."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from langgraph_context.ageing.levels import AGED, STAND_IN
from langgraph_context.ageing.records import Label
from langgraph_context.working.messages import PINNED

Document = dict[str, Any]


def whole(current: Document, original: Document | None = None) -> Document:
    """Return the session as it would be had it never aged.

    Messages that came later follow the original's, or take the place of the one with their id.
    A thread that has been cleared since keeps only the snapshots, which are made whole too.
    """
    header = current["session"]
    marks = {name: value for name, value in header["marks"].items() if name != AGED}
    joined = current
    if original is not None:
        is_continued = _time(header) != _time(original["session"])
        messages = _messages(original["messages"], current["messages"])
        joined = {
            **(current if is_continued else original),
            **_with_snapshots(messages, original, current),
        }
    # An archived file has a checksum of its own.
    joined = {name: value for name, value in joined.items() if name != "checksum"}
    return {**joined, "session": {**joined["session"], "marks": marks}}


def has_stand_ins(document: Document) -> bool:
    return any(map(_is_stand_in, document["messages"]))


def extends(longer: Document, shorter: Document) -> bool:
    """Say whether one session holds all of another's messages and snapshots."""
    messages = [entry["message"] for entry in shorter["messages"]]
    snapshots = [
        {snapshot["id"] for snapshot in each.get("snapshots", ())} for each in (longer, shorter)
    ]
    start = [entry["message"] for entry in longer["messages"][: len(messages)]]
    return start == messages and snapshots[0] >= snapshots[1]


def label_of(tenant: str, document: Document) -> Label:
    header = document["session"]
    return Label(
        kind="session",
        tenant=tenant,
        thread_id=header["thread_id"],
        user_ids=header["user_ids"],
        time=_time(header),
        count=len(document["messages"]),
    )


def _time(header: Mapping[str, Any]) -> datetime:
    return datetime.fromisoformat(header["last_active"])


def _is_stand_in(entry: Document) -> bool:
    return bool(_marks(entry).get(STAND_IN))


def _marks(entry: Document) -> Document:
    return dict(entry["message"].get("response_metadata", {}))


def _messages(original: list[Document], current: list[Document]) -> list[Document]:
    if not any(map(_is_stand_in, current)):
        return current
    joined = list(original)
    positions = {entry["message"].get("id"): at for at, entry in enumerate(original)}
    positions.pop(None, None)
    for entry in current:
        at = positions.get(entry["message"].get("id"))
        if _is_stand_in(entry):
            if at is not None and _marks(entry).get(PINNED):
                pinned = {"response_metadata": _marks(joined[at]) | {PINNED: True}}
                joined[at] = {**joined[at], "message": joined[at]["message"] | pinned}
        elif at is None:
            joined.append(entry)
        else:
            joined[at] = {**joined[at], "message": entry["message"]}
    return joined


def _with_snapshots(messages: list[Document], original: Document, current: Document) -> Document:
    """Carry snapshots over, which name their messages by position in their own document."""
    pool = list(messages)
    positions = {json.dumps(entry["message"]): at for at, entry in enumerate(pool)}
    # By id, since a backup of an aged thread has the snapshots that the thread still has.
    snapshots = {}
    for document in (original, current):
        entries = [*document["messages"], *document.get("earlier_messages", ())]
        keys = {id(entry): json.dumps(entry["message"]) for entry in entries}
        for snapshot in document.get("snapshots", ()):
            held = [entry for start, stop in snapshot["ranges"] for entry in entries[start:stop]]
            ranges: list[list[int]] = []
            for entry in held if document is original else _messages(original["messages"], held):
                key = keys.get(id(entry)) or json.dumps(entry["message"])
                new = positions.setdefault(key, len(pool))
                if new == len(pool):
                    pool.append(entry)
                if ranges and ranges[-1][1] == new:
                    ranges[-1][1] += 1
                else:
                    ranges.append([new, new + 1])
            snapshots[snapshot["id"]] = {**snapshot, "ranges": ranges}
    earlier = pool[len(messages) :]
    return {"messages": messages, "earlier_messages": earlier, "snapshots": [*snapshots.values()]}
