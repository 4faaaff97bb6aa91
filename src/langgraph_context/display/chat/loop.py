"""The chat itself: choose a thread, then take messages and commands until the user leaves."""

import re
import threading
from collections.abc import Callable
from dataclasses import fields
from uuid import uuid4

from langgraph_context.display import terminal
from langgraph_context.display.chat.connection import explain
from langgraph_context.display.chat.conversation import Chat, Conversation
from langgraph_context.display.chat.keyboard import Keyboard, Pipe
from langgraph_context.display.chat.screen import Screen
from langgraph_context.errors import ContextError
from langgraph_context.events import Event
from langgraph_context.graph import commands
from langgraph_context.models.profile import ModelProfile
from langgraph_context.working.plan import CompactionReport

USAGE = {
    **commands.USAGE,
    "/summary": "show what stands in for the compacted messages",
    "/history": "show the whole conversation",
    "/retry": "ask for the reply to an unanswered message",
    "/new": "start another session",
    "/sessions": "go to another session",
    "/help": "list the commands",
    "/quit": "leave; so do Ctrl-D and Ctrl-C at an empty prompt",
}

_LISTED_SESSIONS = 15
_SHOWN_TURNS = 3
# A path such as /etc/hosts begins a message, not a command.
_COMMAND = re.compile(r"/[a-z][a-z-]*(\s|$)", re.IGNORECASE)


class ChatLoop:
    def __init__(
        self, chat: Chat, model: ModelProfile, screen: Screen, keys: Keyboard | Pipe
    ) -> None:
        self._chat, self._model, self._screen, self._keys = chat, model, screen, keys
        self._conversation: Conversation
        #: A message that could not be stored, which the next prompt offers again.
        self._draft = ""
        self._told: set[str] = set()

    def run(self, thread_id: str | None, *, pick: bool) -> None:
        self._chat.ctx.subscribe(self._on_event)
        self._open(thread_id or (self._pick("a new one") if pick else None))
        while (line := self._keys.read(self._draft)) is not None:
            self._draft = ""
            if line.rstrip().lower() in ("/quit", "/exit"):
                break
            if line.strip():
                self._guarded(lambda: self._take(line))
        if self._chat.ctx.sessions.get_session(self._thread_id, tenant_id=self._chat.tenant_id):
            self._screen.aside(f"Saved. To go on, add: --thread {self._thread_id}")

    @property
    def _thread_id(self) -> str:
        return self._conversation.thread_id

    def _guarded(self, action: Callable[[], None]) -> None:
        """In a terminal, neither a failure nor Ctrl-C ends the chat."""
        if not self._keys.is_interactive:
            action()
            return
        try:
            action()
        except KeyboardInterrupt:
            self._screen.aside("Stopped. Everything so far is saved.")
        except ContextError as error:
            self._screen.warn(str(error))
        self._screen.aside()

    def _take(self, line: str) -> None:
        if _COMMAND.match(line):
            self._command(line)
            return
        self._draft = line
        self._conversation.add(line)
        self._draft = ""
        self._reply()

    def _reply(self) -> None:
        try:
            with self._screen.waiting(), self._screen.reply():
                reply = self._conversation.reply(self._screen.write)
        except BrokenPipeError:
            raise
        except Exception as error:
            again = self._keys.is_interactive and self._conversation.awaits_reply()
            remedy = explain(error, self._model) + " (/retry sends it again.)" * again
            raise ContextError(remedy) from error
        if reply.response_metadata.get("finish_reason") == "length":
            self._screen.aside("(The reply reached its limit.)")
        elif not reply.text.strip():
            self._screen.aside("(The reply was empty.)")
        self._show_usage()

    def _show_usage(self) -> None:
        status = self._conversation.session.status()
        self._screen.aside(terminal.usage_line(status))
        for cause in status.degraded:
            if cause not in self._told:
                self._screen.warn(cause)
        self._told = set(status.degraded)
        if status.warning:
            self._screen.warn(status.warning)

    def _on_event(self, event: Event) -> None:
        # Other threads' news would break into a reply. It reaches the status by the next turn.
        if threading.current_thread() is not threading.main_thread():
            return
        if event.kind == "compaction_finished" and not event.data["revised"]:
            values = {field.name: event.data[field.name] for field in fields(CompactionReport)}
            self._screen.aside(terminal.divider(CompactionReport(**values)))
        elif event.kind == "guard":
            self._screen.warn(event.message)

    def _command(self, line: str) -> None:
        session, screen = self._conversation.session, self._screen
        match line.lower().split():
            case ["/context"] | ["/context", "status"]:
                screen.show(terminal.status_view(session.status(), screen.width))
            case ["/context", "stats"]:
                screen.show(terminal.receipt_view(session.receipt(), screen.width))
            case ["/summary"]:
                screen.show(session.summary() or "Nothing has been summarised yet.")
            case ["/history"]:
                self._show_messages(None)
            case ["/retry"]:
                self._retry()
            case ["/new"]:
                self._open(None)
            case ["/sessions"]:
                self._switch()
            case ["/help"]:
                screen.choices(USAGE)
            case _:
                self._context_command(line)

    def _context_command(self, line: str) -> None:
        session = self._conversation.session
        before = session.status().usage
        with self._screen.waiting("working; Ctrl-C stops waiting"):
            answer = commands.answer(session, line)
        self._screen.show(
            answer
            or f"{line.strip()} is not a command. /help lists them; to send it, begin with a space."
        )
        if session.status().usage != before:
            self._show_usage()

    def _retry(self) -> None:
        if self._conversation.awaits_reply():
            self._reply()
        else:
            self._screen.show("No message is waiting for a reply.")

    def _switch(self) -> None:
        if not self._chat.sessions():
            self._screen.show("There is no saved session yet.")
        elif thread_id := self._pick("this one"):
            self._open(thread_id)

    def _pick(self, default: str) -> str | None:
        if not (sessions := self._chat.sessions()):
            return None
        listed = sessions[:_LISTED_SESSIONS]
        self._screen.sessions(listed)
        if len(sessions) > len(listed):
            self._screen.aside("Older ones open by their id, which `sessions list` shows.")
        ids = {session.thread_id: session.thread_id for session in sessions}
        ids |= {str(number): session.thread_id for number, session in enumerate(listed, 1)}
        question = f"Which session? (1–{len(listed)}, or Enter for {default})"
        while (answer := self._keys.ask(question)) and answer not in ids:
            self._screen.warn("No session has that number.")
        return ids.get(answer)

    def _open(self, thread_id: str | None) -> None:
        self._conversation = Conversation(self._chat, thread_id or f"chat-{uuid4().hex[:8]}")
        if not self._keys.is_interactive:
            return
        name = self._model.litellm_name or type(self._model.chat_model).__name__
        self._screen.aside(f"\n{name} · {self._thread_id} · /help lists the commands\n")
        if thread_id:
            self._show_messages(_SHOWN_TURNS)
            self._guarded(self._recover)

    def _show_messages(self, turns: int | None) -> None:
        session = self._conversation.session
        messages, cut = session.messages(), session.status().compacted_messages
        # The log of compactions also holds those that a clear or a restore has undone.
        reports = []
        for entry in reversed(session.compactions()):
            if entry.report.stop == cut > entry.report.start:
                reports.append(entry.report)
                cut = entry.report.start
        starts = [at for at, message in enumerate(messages) if message.type == "human"]
        first = starts[-turns] if turns and len(starts) > turns else 0
        self._screen.transcript(messages, first, reports)

    def _recover(self) -> None:
        conversation = self._conversation
        recovery, is_unanswered = conversation.recovery(), conversation.awaits_reply()
        if not recovery and not is_unanswered:
            self._show_usage()
            return
        cause = "was cut off, or is open elsewhere" if recovery else "ends without a reply"
        self._screen.warn(f"\nThis session {cause}. Its messages are saved.")
        choices = {"r": "get the reply now"} if is_unanswered else {}
        choices["c"] = "carry on from here"
        if snapshot := recovery.snapshot if recovery else None:
            when = f"{snapshot.created_at.astimezone():%Y-%m-%d %H:%M}"
            choices["s"] = f"restore the snapshot of {when}, with {snapshot.messages:,} messages"
        if recovery and recovery.corrupt:
            self._screen.warn(f"Skipped as corrupt: {', '.join(recovery.corrupt)}.")
        self._screen.choices(choices)
        default, answer = next(iter(choices)), ""
        while answer not in choices:
            answer = self._keys.ask(f"Which? (Enter for {default})").lower() or default
        conversation.settle()
        if answer == "r":
            self._reply()
        elif answer == "s" and snapshot:
            self._context_command(f"/context restore {snapshot.id}")
