import psutil
import pytest

from langgraph_context.errors import StorageError
from langgraph_context.postgres.database import Database
from langgraph_context.postgres.embedded import EmbeddedServer
from langgraph_context.sessions.checkpointer import Checkpointer
from tests.support.echoes import chat, say


@pytest.mark.system
def test_a_server_in_an_awkward_folder_is_private_shared_and_stopped_by_its_last_user(tmp_path):
    folder = tmp_path / ("my data, née 100% " * 6)
    mode = tmp_path.stat().st_mode

    with Database(folder) as first:
        first.setup()
        with Database(folder) as second:
            say(chat(Checkpointer(second)), "one")
        server = psutil.Process(EmbeddedServer(folder).pid)
        with first.transaction("") as conn:
            assert conn.execute("SHOW listen_addresses").fetchone() == ("",)
    with Database(folder) as reopened:
        assert say(chat(Checkpointer(reopened)), "two")[:2] == ["one", "re: one"]

    assert not server.is_running() or server.status() == psutil.STATUS_ZOMBIE
    assert tmp_path.stat().st_mode == mode


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")

    with pytest.raises(StorageError, match=r"Cannot keep a database in .*notes\.txt"):
        Database(tmp_path / "notes.txt").setup()
    assert (tmp_path / "notes.txt").read_text() == "mine"
