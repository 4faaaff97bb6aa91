"""Where the chat's lines come from: a line editor in a terminal, or else a pipe."""

import io
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.styles import Style

from langgraph_context.display.chat.screen import PROMPT
from langgraph_context.display.sections import COLOURS


class Pipe:
    """Each line is a message. There is nobody to ask, so every question takes its default."""

    is_interactive = False

    def __init__(self) -> None:
        if isinstance(sys.stdin, io.TextIOWrapper):
            encoding = "utf-8-sig" if sys.stdin.encoding == "utf-8" else None
            sys.stdin.reconfigure(encoding=encoding, errors="replace")

    def read(self, draft: str = "") -> str | None:
        """Return the next message, or None at the end."""
        line = sys.stdin.readline()
        return line.rstrip("\r\n") if line else None

    def ask(self, question: str) -> str:
        return ""


class Keyboard:
    """Its history is kept only in memory, so that erasing a session leaves no copy on disk."""

    is_interactive = True

    def __init__(self, commands: Mapping[str, str]) -> None:
        self._editor: PromptSession[str] = PromptSession(
            [(f"bold {COLOURS['kept']}", PROMPT)],
            completer=_Commands(commands),
            key_bindings=_keys(),
            style=Style.from_dict({"": "bold", "completion-menu": "nobold"}),
            reserve_space_for_menu=4,
            prompt_continuation="  ",
        )

    def read(self, draft: str = "") -> str | None:
        try:
            return self._editor.prompt(default=draft)
        except (EOFError, KeyboardInterrupt):
            return None

    def ask(self, question: str) -> str:
        try:
            return PromptSession[str]().prompt(f"{question} ").strip()
        except EOFError:
            raise KeyboardInterrupt from None


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("c-c")
    def put_aside_or_leave(event: KeyPressEvent) -> None:
        if event.current_buffer.text:
            event.current_buffer.reset(append_to_history=True)
        else:
            event.app.exit(exception=KeyboardInterrupt)

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys


class _Commands(Completer):
    def __init__(self, commands: Mapping[str, str]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, complete_event: Any) -> Iterable[Completion]:
        typed = document.text_before_cursor
        for usage, meaning in self._commands.items() if typed.startswith("/") else ():
            name = usage.partition(" [")[0].partition(" <")[0]
            if name.startswith(typed):
                yield Completion(name, -len(typed), display=usage, display_meta=meaning)
