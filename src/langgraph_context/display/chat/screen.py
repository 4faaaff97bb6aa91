"""What the chat prints. Replies go to standard output, and in a pipe all else to standard error."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from langchain_core.messages import BaseMessage
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.status import Status as Spinner
from rich.text import Text

from langgraph_context.display import terminal
from langgraph_context.display.chat.conversation import CUT_SHORT
from langgraph_context.display.sections import COLOURS, WARNING_COLOUR
from langgraph_context.display.terminal import plain
from langgraph_context.display.text import ago, clipped, counted, excerpt, printable
from langgraph_context.sessions.session import Session
from langgraph_context.working.messages import is_command, text_of
from langgraph_context.working.plan import CompactionReport

PROMPT = "› "

_SHOWN_AGAIN = 2000
_LONGEST_WORD = 24
_WORDS = re.compile(r"[^ \n]*[ \n]")


class Wrapper:
    """Breaks streamed prose between words. Fenced code is left as it is, so it can be copied."""

    def __init__(self, width: int | None) -> None:
        self._width = width
        self._held = self._line = ""
        self._column = 0
        self._in_code = False

    def feed(self, text: str) -> str:
        """Return what can be shown now. A word is held until it ends, or is too long to be one."""
        self._held += text
        end = max(self._held.rfind(" "), self._held.rfind("\n")) + 1
        words, self._held = _WORDS.findall(self._held[:end]), self._held[end:]
        shown = "".join(map(self._placed, words))
        if cell_len(self._held) > _LONGEST_WORD and not self._held.endswith("\r"):
            shown += self._placed(self._held, may_break=False)
            self._held = ""
        return shown

    def finish(self) -> str:
        """Return the rest, to the end of its line."""
        held, self._held = self._held, ""
        return self._placed(f"{held}\n") if held or self._line else ""

    def _placed(self, word: str, *, may_break: bool = True) -> str:
        word, lead = printable(word), ""
        width = self._width
        breaks = may_break and not self._in_code and self._line[-1:] == " "
        if width and breaks and self._column + cell_len(word.rstrip()) >= width and word.strip():
            lead, self._column = "\n", 0
        self._line += word
        self._column += cell_len(word)
        if width and self._column > width:
            self._column %= width
        if word.endswith("\n"):
            self._in_code ^= self._line.lstrip().startswith("```")
            self._line, self._column = "", 0
        return lead + word


class Screen:
    def __init__(self, out: Console, errors: Console) -> None:
        self._out = out
        self._errors = errors
        self._aside = out if out.is_terminal else errors
        self._wrapper = Wrapper(None)
        self._spinner: Spinner | None = None

    @property
    def width(self) -> int:
        return self._out.width

    def show(self, view: RenderableType) -> None:
        """Print the answer to a command."""
        if isinstance(view, str):
            view = plain(view)
        self._out.print(view, soft_wrap=isinstance(view, Text) and not self._out.is_terminal)

    def aside(self, view: RenderableType = "") -> None:
        self._aside.print(plain(view, "dim") if isinstance(view, str) else view)

    def warn(self, text: str) -> None:
        console = self._errors
        console.print(plain(text, WARNING_COLOUR), soft_wrap=not console.is_terminal)

    @contextlib.contextmanager
    def waiting(self, text: str = "") -> Iterator[None]:
        """Spin until the block ends or a reply begins."""
        if self._out.is_terminal:
            self._spinner = self._out.status(plain(text, "dim"), spinner_style="dim")
            self._spinner.start()
        try:
            yield
        finally:
            self._stop_spinning()

    @contextlib.contextmanager
    def reply(self) -> Iterator[None]:
        """Frame the calls of `write` that make up one reply."""
        self._wrapper = Wrapper(self.width if self._out.is_terminal else None)
        try:
            yield
        finally:
            self._put(self._wrapper.finish())

    def write(self, text: str) -> None:
        self._put(self._wrapper.feed(text))

    def transcript(
        self, messages: Sequence[BaseMessage], first: int, reports: Sequence[CompactionReport]
    ) -> None:
        """Print the messages from `first` on, with a divider where each compaction cut."""
        cuts = {report.stop: report for report in reports}
        if first:
            self.aside(f"{counted(first, 'earlier message')}; /history shows them.\n")
        for position, message in enumerate(messages[first:], first):
            if position in cuts:
                self.show(terminal.divider(cuts[position]))
            text = text_of(message)
            if is_command(message) or message.type not in ("human", "ai") or not text:
                continue
            text = clipped(text, _SHOWN_AGAIN) if first else text
            if message.type == "human":
                self.show(Text.assemble((PROMPT, f"bold {COLOURS['kept']}"), plain(text, "bold")))
                continue
            with self.reply():
                self.write(text)
            if message.response_metadata.get(CUT_SHORT):
                self.show(plain("(cut short)", "dim"))
            self.show("")

    def sessions(self, sessions: Sequence[Session]) -> None:
        now = datetime.now(UTC)
        rows = [
            (
                Text(f"{number:>3}", "bold"),
                Text(ago(session.last_active, now), "dim"),
                Text(counted(session.messages, "message"), "dim"),
                Text.assemble(
                    plain(excerpt(session.title, max(20, self.width - 50))),
                    (" (cut off)" if session.unfinished else "", WARNING_COLOUR),
                ),
            )
            for number, session in enumerate(sessions, 1)
        ]
        self.show(terminal.grid(rows, right=[2]))

    def choices(self, meanings: Mapping[str, str]) -> None:
        rows = ((plain(f"  {key}", "bold"), plain(meaning)) for key, meaning in meanings.items())
        self.show(terminal.grid(rows))

    def _put(self, text: str) -> None:
        if text:
            self._stop_spinning()
            self._out.file.write(text)
            self._out.file.flush()

    def _stop_spinning(self) -> None:
        spinner, self._spinner = self._spinner, None
        if spinner:
            spinner.stop()
