"""Statuses of every shape, and text that tries not to be text."""

import io
import re
from html.parser import HTMLParser

from hypothesis import strategies as st
from rich.console import Console

from langgraph_context import Status
from langgraph_context.gpu.devices import GIB, MIB, Device
from langgraph_context.gpu.reports import GuardStatus

MARKUP = '</td><script>alert(1)</script><img src=x onerror="y"> [bold red]z[/] :smile: $a$'
COLOUR = re.compile(r"\x1b\[(\d+;)*(3[0-8]|9[0-7])[;m]")
ESCAPES = "\x1b[2J\x1b]0;title\x07\x9b\r\u202e"
SPELLED_OUT = r"\x1b[2J\x1b]0;title\x07\x9b\r\u202e"


def status(session=0, *, window=1000, memory=0, **fields):
    usage = {"system": 0, "tools": 0, "session": session, "memory": memory, "task": 0}
    defaults = {
        "thread_id": "t1",
        "model": "ollama/llama",
        "window": window,
        "max_window": window,
        "reply_tokens": window // 10,
        "token_usage": {"total": session + memory, **usage},
        "messages": 0,
        "compacted_messages": 0,
        "pinned": 0,
        "summary": "",
        "last_compaction": None,
        "compression": {"strategy": "hybrid", "summarizer": "extractive", "compact_at": 0.8},
        "snapshots": 0,
        "gpu": None,
        "degraded": (),
        "notices": (),
    }
    return Status(**defaults | fields)


def card(used_gib, kv_type, kv_mib):
    device = Device(kind="nvidia", total=80 * GIB, available=(80 - used_gib) * GIB)
    return GuardStatus(
        placement="local_server", devices=(device,), kv_type=kv_type, kv_bytes=kv_mib * MIB
    )


windows = st.integers(100, 2_000_000)


def drawn(view, width=200):
    """Return what a colour terminal is sent, and the characters that it then shows."""
    console = Console(file=io.StringIO(), force_terminal=True, width=width, record=True)
    console.print(view)
    return console.file.getvalue(), console.export_text()


class Page(HTMLParser):
    """The elements, attributes and text of a value's HTML."""

    def __init__(self, value):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(value._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_endtag(self, tag):
        self.text += " " * (not self.text.endswith(" "))

    def handle_data(self, data):
        self.text += data.lstrip(" ") if self.text.endswith(" ") else data
