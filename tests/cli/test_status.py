import json

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from langgraph_context import ContextManager
from langgraph_context.cli import main
from tests.display.statuses import COLOUR, ESCAPES, SPELLED_OUT
from tests.gpu.mock_servers import MockOllama
from tests.support.chats import chat, say, thread, with_nodes
from tests.support.embedders import WordEmbeddings
from tests.support.models import FakeModel


@pytest.fixture
def status(capsys, database_url):
    """Run the command on a tenant whose one thread has been compacted."""
    settings = {"database": database_url, "embeddings": WordEmbeddings(), "background": False}
    with ContextManager(window=1000, summarizer="extractive", **settings) as ctx:
        first = [("user", f"Always reply in French. {ESCAPES}"), ("assistant", "Hm, an odd wish.")]
        ctx.sessions.add_messages("t1", [*first, *chat(10)], tenant_id="acme")
        graph = with_nodes(ctx, FakeModel(model_name="gpt-4o"), ctx.checkpointer, kind="call")
        say(graph, "Hello", thread(tenant_id="acme"))

    def run(*arguments, tenant="acme"):
        code = main(["status", "--database", database_url, "--tenant", tenant, *arguments])
        return code, "".join(capsys.readouterr())

    return run


def test_the_latest_thread_is_shown_in_plain_lines(status):
    code, text = status("--receipt")
    assert code == 0
    assert text.startswith("Thread: t1\nModel: openai/gpt-4o\nContext: ")
    assert "Snapshots: 1\n" in text
    assert "summarised: older than the cut" in text
    assert text.isascii()

    report = json.loads(status("t1", "--json", "--receipt")[1])
    assert (report["window"], report["messages"], report["warning"]) == (1000, 24, None)
    assert report["receipt"]["spans"][0]["fate"] == "summarised"


def test_it_says_why_a_text_was_forgotten_or_not(status):
    quoted = status("--why", "in FRENCH")[1]
    assert f"summarised  older than the cut  Always reply in French. {SPELLED_OUT[:7]}" in quoted
    assert "The prompt has that text in its" in quoted
    assert "The prompt no longer has that text." in status("--why", "Turn 3.")[1]
    assert status("--why", "walrus")[1] == "No message of this thread holds that text.\n"
    (found,) = json.loads(status("--why", "hello", "--json")[1])["why"]
    assert (found["position"], found["fate"]) == (22, "kept")


def test_a_text_is_found_in_tool_calls_json_blocks_and_across_lines(capsys, database_url):
    call = AIMessage("", tool_calls=[{"name": "read", "args": {"path": "okapi.txt"}, "id": "1"}])
    rows = [{"type": "json", "json": {"owner": "tapir"}}, {"type": "text", "text": "row\n" * 5000}]
    messages = ["Read the\nfile.", call, ToolMessage(rows, tool_call_id="1")]
    with ContextManager(window=1000, database=database_url, embeddings=WordEmbeddings()) as ctx:
        say(with_nodes(ctx, FakeModel(), ctx.checkpointer), "Hello")
        ctx.sessions.replace_messages("t1", messages)

    def why(text, *options):
        main(["status", "--database", database_url, "--why", text, *options])
        return capsys.readouterr().out

    found = [json.loads(why(text, "--json"))["why"] for text in ("the file", "okapi", "tapir")]
    assert [[row["position"] for row in rows] for rows in found] == [[0], [1], [2]]
    assert why("tapir").endswith("a shortened message, which may lack that text.\n")


def test_an_unknown_thread_or_tenant_gets_the_remedy(status):
    code, text = status("t2")
    assert code == 1
    assert text.endswith("There is no thread 't2'. Check it and --tenant. The latest are: t1.\n")
    assert "There are no threads here." in status("t1", tenant="other")[1]


def test_a_terminal_gets_the_bar_and_no_color_takes_its_colours(status, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert COLOUR.search(status()[1])
    monkeypatch.setenv("NO_COLOR", "1")
    text = status("--receipt")[1]
    assert "━" in text
    assert not COLOUR.search(text)


def test_a_local_models_memory_is_read_from_its_server(capsys, database_url, monkeypatch):
    monkeypatch.delenv("OLLAMA_KV_CACHE_TYPE", raising=False)
    monkeypatch.delenv("OLLAMA_NUM_PARALLEL", raising=False)
    with MockOllama() as server:
        monkeypatch.setenv("OLLAMA_API_BASE", server.url)
        with ContextManager(
            "ollama/llama", database=database_url, embeddings=WordEmbeddings()
        ) as ctx:
            say(with_nodes(ctx, FakeModel(), ctx.checkpointer), "Hello")
        main(["status", "--database", database_url, "--base-url", server.url])
    assert "KV cache: f16, 512.0 MiB" in capsys.readouterr().out
