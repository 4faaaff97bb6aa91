import pytest
from fastapi.testclient import TestClient

from langgraph_context import ContextManager, MemorySettings
from tests.support.hosts import ANN, host


@pytest.fixture
def ctx(ordinary_url):
    memory = MemorySettings(recall=False, index_turns=False)
    with ContextManager(
        database=ordinary_url, window=4000, summarizer="extractive", background=False, memory=memory
    ) as manager:
        yield manager


@pytest.fixture
def client(ctx):
    """Ann of Acme, at a platform that has mounted the router."""
    with TestClient(host(ctx), base_url="http://testserver/context/", headers=ANN) as made:
        yield made
