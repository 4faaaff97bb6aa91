from pathlib import Path

import pytest

from langgraph_context.errors import ConfigurationError, ContextError
from langgraph_context.postgres.database import Database
from langgraph_context.postgres.location import parse_location


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("postgres://u:p@h/d", "postgresql://u:p@h/d"),
        (" postgresql+psycopg://u@h:5433/d\n", "postgresql://u@h:5433/d"),
        ("postgresql+asyncpg://h/d?ssl=require", "postgresql://h/d?sslmode=require"),
        ("postgresql+asyncpg://h/d?prepared_statement_cache_size=0", "postgresql://h/d"),
        ("host=h dbname=d", "host=h dbname=d"),
        ("/data/my agent", Path("/data/my agent")),
    ],
)
def test_every_spelling_of_a_location_is_understood(given, expected):
    assert parse_location(given) == expected


@pytest.mark.parametrize(
    "given", ["", "sqlite:///a.db", "postgresql:/u:hunter2@h", "u:hunter2@h/d"]
)
def test_what_is_neither_url_nor_folder_is_refused_without_its_password(given):
    with pytest.raises(ConfigurationError, match="Give a URL") as raised:
        parse_location(given)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("option", ["", "&unknown=1"])
def test_a_failure_to_connect_never_shows_the_password(tmp_path, option):
    with pytest.raises(ContextError, match="URL") as raised:
        Database(f"postgresql://u:hunter2@/d?host={tmp_path}{option}").setup()
    assert "hunter2" not in str(raised.value)
