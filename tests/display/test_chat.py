import io
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from rich.console import Console

from langgraph_context import ContextManager
from langgraph_context.display.chat.conversation import Chat, chat_graph
from langgraph_context.display.chat.loop import USAGE, ChatLoop
from langgraph_context.display.chat.screen import Screen, Wrapper
from langgraph_context.errors import ConfigurationError, StorageError
from langgraph_context.models.profile import profile_of
from tests.display.statuses import ESCAPES, MARKUP, SPELLED_OUT
from tests.support.chats import thread, turn_text
from tests.support.embedders import WordEmbeddings
from tests.support.models import FakeModel, StreamingFakeModel, scripted


class Typist:
    """Types these lines in turn, at the prompt and at any question."""

    is_interactive = True

    def __init__(self, lines):
        self.lines, self.drafts = list(lines), []

    def read(self, draft=""):
        self.drafts.append(draft)
        return self.lines.pop(0) if self.lines else None

    def ask(self, question):
        return self.lines.pop(0)


class Interrupted(FakeModel):
    def _stream(self, messages, stop=None, run_manager=None, **_):
        yield ChatGenerationChunk(message=AIMessageChunk("Once upon"))
        raise KeyboardInterrupt


def type_in(ctx, *lines, model=None, thread_id="t1", tenant=None, user=None, keys=None):
    """Hold a chat, and return what its screen shows. With no thread, the picker comes first."""
    model = model or StreamingFakeModel()
    console = Console(file=io.StringIO(), width=200)
    chat = Chat(ctx=ctx, graph=chat_graph(ctx, model, None), tenant_id=tenant, user_id=user)
    loop = ChatLoop(chat, profile_of(model), Screen(console, console), keys or Typist(lines))
    loop.run(thread_id, pick=True)
    return console.file.getvalue()


def texts(ctx, thread_id="t1"):
    return [message.text.strip() for message in ctx.sessions.get_session_messages(thread_id)]


def crash(ctx):
    """Leave a run unfinished, as a killed process does."""
    graph = chat_graph(ctx, FakeModel(reply=scripted(OSError())), None)
    with suppress(OSError):
        graph.invoke({"messages": "Still there?"}, thread(agent_id="chat"))


@pytest.mark.parametrize("model", [StreamingFakeModel(), FakeModel()])
def test_a_turn_shows_the_reply_and_the_bar(ctx, model):
    shown = type_in(ctx, "Hello", "", "/quit", "Never read", model=model)
    assert shown.count("Noted.") == 1
    assert "of 1,000 tokens" in shown
    assert "--thread t1" in shown
    assert texts(ctx) == ["Hello", "Noted."]


def test_a_compaction_gets_a_divider_then_and_in_the_history(ctx):
    shown = type_in(ctx, *map(turn_text, range(8)))
    (divider,) = [line for line in shown.splitlines() if "─ compacted" in line]
    history = type_in(ctx, "/history").partition("› Turn 0.")[2]
    assert history.count(divider) == 1
    assert (
        "compacted"
        not in type_in(ctx, "/context clear", *["Hi"] * 8, "/history").partition("Cleared")[2]
    )


def test_the_summarisers_words_are_not_streamed(database_url):
    summarizer = StreamingFakeModel(reply="SUMMARY-TEXT of the garden, the river and the market.")
    settings = {"database": database_url, "embeddings": WordEmbeddings(), "background": False}
    with ContextManager(window=2000, summarizer=summarizer, **settings) as ctx:
        assert "SUMMARY-TEXT" not in type_in(ctx, *(turn_text(n, 300) for n in range(6)))
        assert "SUMMARY-TEXT" in type_in(ctx, "/summary")


def test_ctrl_c_keeps_the_message_and_the_reply_so_far(ctx):
    assert "Once upon\nStopped." in type_in(ctx, "Tell a story", model=Interrupted())
    assert texts(ctx) == ["Tell a story", "Once upon"]
    reopened = type_in(ctx, "Go on")
    assert "Once upon\n(cut short)" in reopened
    assert "cut off" not in reopened
    assert texts(ctx)[2:] == ["Go on", "Noted."]


def test_a_failed_call_keeps_the_message_for_a_retry(ctx):
    model = FakeModel(reply=scripted(OSError("No\nluck."), "Here."))
    shown = type_in(ctx, "Hello", "/retry", "/retry", model=model)
    assert "The model failed with OSError: No luck. (/retry sends it again.)\n" in shown
    assert "No message is waiting" in shown
    assert texts(ctx) == ["Hello", "Here."]


def test_a_message_that_cannot_be_stored_is_offered_again(ctx, monkeypatch):
    def refuse(*_, **__):
        raise StorageError("The database is down.")

    monkeypatch.setattr(ctx.sessions, "add_messages", refuse)
    keys = Typist(["A long message"])
    assert "The database is down." in type_in(ctx, keys=keys)
    assert keys.drafts == ["", "A long message"]


@pytest.mark.parametrize(
    ("answer", "after"),
    [("", ["Still there?", "Noted."]), ("c", ["Still there?"]), ("s", [])],
)
def test_a_crashed_session_offers_recovery(ctx, answer, after):
    type_in(ctx, "Hello", "/context snapshot")
    crash(ctx)
    shown = type_in(ctx, "1", "?", answer, thread_id=None)
    assert "Hello (cut off)" in shown
    assert "This session was cut off" in shown
    assert texts(ctx) == ["Hello", "Noted.", *after]
    assert ctx.sessions.recovery("t1") is None


def test_the_picker_lists_only_this_users_chats(ctx):
    type_in(ctx, "Mine", user="u1", tenant="a")
    type_in(ctx, "A colleague's", thread_id="t2", user="u2", tenant="a")
    type_in(ctx, "A stranger's", thread_id="t3", user="u1", tenant="b")
    ctx.sessions.add_messages("t4", ["An agent's"], tenant_id="a", user_id="u1")
    shown = type_in(ctx, "2", "1", thread_id=None, user="u1", tenant="a")
    assert shown.startswith("  1  just now  2 messages  Mine\nNo session has that number.")
    assert "› Mine" in shown


def test_sessions_can_be_changed(ctx):
    type_in(ctx, "First", "/new", "Second", "/sessions", "2", "Third")
    assert texts(ctx) == ["First", "Noted.", "Third", "Noted."]
    assert len(ctx.sessions.list_sessions()) == 2


def test_every_command_is_answered_without_the_model(ctx):
    model = FakeModel()
    names = [usage.partition(" [")[0].partition(" <")[0] for usage in USAGE]
    names.remove("/sessions")
    shown = type_in(ctx, "Hello", *names, model=model)
    assert "is not a command" not in shown
    assert "Receipt" in shown
    assert len(model.prompts) == 1


def test_a_mistyped_command_is_not_sent_but_a_path_is(ctx):
    assert "/compcat is not a command" in type_in(ctx, "/compcat", "/etc/hosts is odd", " /new")
    assert texts(ctx)[::2] == ["/etc/hosts is odd", "/new"]


def test_text_stays_text(ctx):
    text = MARKUP + ESCAPES + "."
    shown = type_in(ctx, text, f"/context snapshot {text}", model=StreamingFakeModel(reply=text))
    shown += type_in(ctx, "1", "/context list", thread_id=None)
    assert shown.count(MARKUP + SPELLED_OUT) == 4
    assert shown.replace("\n", "").isprintable()


def test_another_agents_state_is_not_discarded(ctx):
    ctx.sessions.add_messages("t1", ["Hello"])
    ctx.sessions.update_values("t1", {"basket": ["rye"]})
    with pytest.raises(ConfigurationError, match="another agent's state"):
        type_in(ctx, "Hi")
    assert ctx.sessions.get_values("t1")["basket"] == ["rye"]


def wrapped(pieces, width):
    wrapper = Wrapper(width)
    return "".join(map(wrapper.feed, pieces)) + wrapper.finish()


def test_prose_breaks_between_words_and_code_is_left_alone():
    text = "one two three four\r\n```\nx = one + two + three\n```\nfive six seven"
    assert wrapped(text, 12) == (
        "one two \nthree four\n```\nx = one + two + three\n```\nfive six \nseven\n"
    )


def test_a_script_without_spaces_still_streams():
    assert Wrapper(80).feed("今天的会议改到下午三点。" * 2) != ""


@given(st.lists(st.text("ab 会`\n", max_size=40)), st.integers(5, 80))
def test_wrapping_only_adds_line_breaks(pieces, width):
    text = "".join(pieces)
    assert wrapped(pieces, width).replace("\n", "") == text.replace("\n", "")
    assert wrapped(pieces, None).rstrip("\n") == text.rstrip("\n")
