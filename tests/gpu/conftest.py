import pytest

from langgraph_context.events import Events
from langgraph_context.gpu.guard import Guard
from langgraph_context.gpu.settings import GuardSettings
from tests.gpu.fakes import Card


@pytest.fixture(autouse=True)
def no_servers_from_the_environment(monkeypatch):
    names = ("HOST", "API_BASE", "KV_CACHE_TYPE", "NUM_PARALLEL")
    for name in (*(f"OLLAMA_{name}" for name in names), "OPENAI_API_BASE", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def card():
    return Card()


@pytest.fixture
def heard():
    """The events of the test's guards."""
    return []


@pytest.fixture
def make_guard(card, heard):
    """Make guards that read `card`, and that a loaded machine cannot time out."""
    guards = []

    def make(**settings):
        events = Events()
        events.subscribe(heard.append)
        settings = {"probe": card, "timeout_seconds": 30, "poll_seconds": 0.005, **settings}
        guards.append(Guard(GuardSettings(**settings), events))
        return guards[-1]

    yield make
    for guard in guards:
        guard.close()
