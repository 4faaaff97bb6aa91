import pytest

from langgraph_context.sessions.store import SessionStore


@pytest.fixture
def store(ordinary_database):
    return SessionStore(ordinary_database)


@pytest.fixture
def saver(store):
    return store.checkpointer


@pytest.fixture
def other_process(ordinary_database):
    """A store on the same tables that shares no cache with `store`."""
    return SessionStore(ordinary_database)
