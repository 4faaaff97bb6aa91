import pytest

from langgraph_context import ContextManager
from tests.ageing.support import NoEmbeddings


@pytest.fixture
def ctx(ordinary_url):
    with ContextManager(database=ordinary_url, embeddings=NoEmbeddings()) as manager:
        yield manager


@pytest.fixture
def elsewhere(empty_database_url):
    """A manager on a second, empty database."""
    with ContextManager(database=empty_database_url, embeddings=NoEmbeddings()) as manager:
        yield manager
