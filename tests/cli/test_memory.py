import gzip
import json

import pytest

from langgraph_context import ContextManager
from langgraph_context.cli import main
from tests.support.embedders import WordEmbeddings


@pytest.fixture
def memory(database_url, capsys, monkeypatch):
    """Run an action on an application's manager, and return what it printed."""

    def run(*arguments, tenant="acme", width=96, status=0):
        ctx = ContextManager(database=database_url, embeddings=WordEmbeddings(width))
        monkeypatch.setattr("langgraph_context.cli.options.load_object", lambda _: ctx)
        shared = ["--app", "app:ctx", *(["--tenant", tenant] if tenant else [])]
        assert main(["memory", *map(str, arguments), *shared]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in arguments else out

    return run


def test_add_search_list_and_delete(memory):
    memory_id = memory("add", "Likes \x1b[31m[red]oolong", "--user", "ada").strip()
    memory("add", "Opens at nine", "--metadata", '{"kind": "hours"}')
    assert "Likes \\x1b[31m[red]oolong" in memory("search", "oolong", "--user", "ada")
    assert "oolong" not in memory("search", "oolong")
    assert len(memory("list", "--metadata", '{"kind": "hours"}', "--json")) == 1
    assert "nothing was deleted" in memory("delete", memory_id, tenant="rival", status=1)
    assert memory("delete", memory_id) == "Deleted 1.\n"
    assert memory("list", "--user", "ada") == "No memories.\n"


def test_an_export_imports_to_the_same_memories_however_often(memory, tmp_path):
    old = memory("add", "Lives in Oslo", "--user", "ada", "--metadata", '{"n": 1}').strip()
    memory("add", "Lives in Rome", "--user", "ada", "--supersedes", old)
    memory("export", tmp_path / "out.json")
    for _ in range(2):
        assert memory("import", tmp_path / "out.json", tenant="copy") == "Imported 2.\n"
    listing = ("list", "--superseded", "--json")
    assert memory(*listing, tenant="copy") == memory(*listing)


def test_import_reads_strings_and_objects_however_they_were_saved(memory, tmp_path):
    lines = '"Café"\r\n\r\n{"Text": "Tea", "userId": 7, "created_at": "2024-01-02"}\r\n'
    (tmp_path / "in.gz").write_bytes(gzip.compress(lines.encode("utf-16")))
    memory("import", tmp_path / "in.gz", "--user", "ada")
    found = [(each["content"], each["user_id"]) for each in memory("list", "--json")]
    assert found == [("Café", "ada"), ("Tea", "7")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"note": "x"}', 'line 2: A memory needs "content"'),
        ('{"content": "x", "created_at": "soon"}', "line 2: created_at is 'soon'"),
        ('{"content": "x", "version": 2}', "line 2: This memory has format version 2"),
        ('{"content": "x", "version": "1"}', "line 2: version is '1'. Write it as 1, or leave"),
        ('{"content": "x", "created_at": true}', "line 2: created_at is True"),
        ('{"content": "x", "created_at": "0001-01-01T00:00:00Z"}', "created_at is in the year 1"),
        ('{"content": "x", "Tenant ID": "rival"}', "line 2: This memory is of tenant 'rival'"),
        ('{"text": "x", "memory_id": 1}\n{"text": "y", "memory_id": 1}', "line 3: The id '1' is"),
        ('{"memories": [\n"x",\n{"note": "x"}]}', 'line 4: memory 2: A memory needs "content"'),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(memory, tmp_path, line, cause):
    (tmp_path / "in.jsonl").write_text(f'"sound"\n{line}\n')
    assert cause in memory("import", tmp_path / "in.jsonl", status=1)
    assert memory("list", "--json") == []


def test_a_file_that_a_failed_export_left_empty_is_refused(memory, tmp_path):
    (tmp_path / "in.json").write_text("\n")
    assert "in.json is empty" in memory("import", tmp_path / "in.json", status=1)
    (tmp_path / "in.json").write_text("[]")
    assert memory("import", tmp_path / "in.json") == "Imported 0.\n"


def test_a_memory_may_be_repeated_and_may_name_the_tenant_that_it_goes_to(memory, tmp_path):
    line = '{"content": null, "text": "Tea", "memory_id": "m", "tenant_id": "acme"}\n'
    (tmp_path / "in.jsonl").write_text(2 * line)
    assert memory("import", tmp_path / "in.jsonl") == "Imported 1.\n"


def test_erasing_takes_a_confirmation(memory):
    for user in ("ada", "bob"):
        memory("add", "Tea", "--user", user)
    assert "Add --yes" in memory("erase", "--user", "ada", status=1)
    assert memory("erase", "--user", "ada", "--yes", "--json")["memories"] == 1
    assert [each["user_id"] for each in memory("list", "--json")] == ["bob"]


def test_reindex_moves_to_another_embedder(memory):
    memory("add", "Tea")
    assert "memory reindex" in memory("search", "tea", width=32, status=1)
    assert memory("reindex", tenant=None, width=32) == "Embedded 1.\n"
    assert "Tea" in memory("search", "tea", width=32)
