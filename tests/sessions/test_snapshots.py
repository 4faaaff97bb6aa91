import uuid
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langgraph_context.errors import ConfigurationError, CorruptionError, NotFoundError
from langgraph_context.scope import Scope
from langgraph_context.sessions.code import contains_code
from langgraph_context.sessions.settings import SnapshotSettings
from langgraph_context.sessions.snapshots import REASONS
from langgraph_context.sessions.store import SessionStore
from tests.sessions.strategies import conversations, records, words
from tests.support.echoes import chat, config, occurrences, rows, say, texts

reasons = st.sampled_from(REASONS)


def new_scope():
    return Scope(thread_id=uuid.uuid4().hex)


@given(conversations, records, reasons, words, st.integers(0, 10**7))
def test_a_snapshot_is_complete_and_comes_back_the_same(store, messages, plan, reason, label, size):
    scope, started = new_scope(), datetime.now(UTC)

    taken = store.snapshots.take(
        scope, messages, plan=plan, reason=reason, label=label, token_count=size, summary="gist"
    )

    assert uuid.UUID(taken.id).version == 4
    assert started <= taken.created_at <= datetime.now(UTC)
    assert (taken.label, taken.reason, taken.token_count) == (label, reason, size)
    assert (taken.summary, taken.messages, len(taken.checksum)) == ("gist", len(messages), 64)
    assert store.snapshots.load(scope, taken.id) == (taken, messages, plan)


@given(st.lists(st.booleans(), max_size=4))
def test_the_list_is_newest_first_and_lacks_exactly_those_deleted(store, deletions):
    scope = new_scope()
    taken = [store.snapshots.take(scope, []) for _ in deletions]
    kept = [snapshot for snapshot, delete in zip(taken, deletions, strict=True) if not delete]

    for snapshot in taken:
        if snapshot not in kept:
            assert [store.snapshots.delete(scope, snapshot.id) for _ in range(2)] == [True, False]

    assert store.snapshots.list(scope) == kept[::-1]
    assert store.snapshots.count(scope) == len(kept)


@given(st.lists(reasons, max_size=6), st.integers(1, 3), st.frozensets(reasons))
def test_automatic_ones_roll_and_manual_ones_stay(ordinary_database, asked, keep, enabled):
    settings = SnapshotSettings(keep=keep, automatic=enabled - {"manual"})
    snapshots, scope = SessionStore(ordinary_database, snapshots=settings).snapshots, new_scope()

    for number, reason in enumerate(asked):
        snapshots.take(scope, [], plan=number, reason=reason, token_count=number)

    manual = [n for n, reason in enumerate(asked) if reason == "manual"]
    automatic = [n for n, reason in enumerate(asked) if reason in settings.automatic]
    left = [snapshot.token_count for snapshot in snapshots.list(scope)]
    assert left == sorted(manual + automatic[-keep:], reverse=True)


def test_automatic_ones_last_thirty_days_in_every_tenant(store):
    for tenant in (None, "acme"):
        store.add_messages("t", "hi", tenant_id=tenant)
        for reason in ("manual", "code"):
            store.take_snapshot("t", tenant_id=tenant, reason=reason)

    assert store.snapshots.clean_up(now=datetime.now(UTC) + timedelta(days=29)) == 0
    assert store.snapshots.clean_up(now=datetime.now(UTC) + timedelta(days=31)) == 2
    assert [s.reason for s in store.snapshots.list(Scope(tenant="acme", thread_id="t"))] == [
        "manual"
    ]


def test_an_automatic_snapshot_of_an_unchanged_state_is_not_repeated(store):
    store.add_messages("t", ["one", "two"])

    assert store.take_snapshot("t", reason="code") == store.take_snapshot("t", reason="code")


def flip(table, column):
    flipped = f"set_bit({column}, %(bit)s::int, 1 - get_bit({column}, %(bit)s::int))"
    return f"UPDATE {table} SET {column} = {flipped}"


DAMAGE = [
    flip("snapshots", "blob"),
    flip("snapshots", "caption"),
    flip("snapshots", "refs"),
    flip("session_messages", "blob"),
    flip("session_links", "parent"),
    "UPDATE snapshots SET token_count = token_count + 1 + %(bit)s",
    "DELETE FROM session_messages",
]
NEWEST = {
    "snapshots": "messages = 3",
    "session_messages": "position('third' IN blob) > 0",
    "session_links": "digest IN (SELECT refs FROM snapshots WHERE messages = 3)",
}


@given(st.sampled_from(DAMAGE), st.integers(0, 55))
def test_a_corrupt_snapshot_is_named_and_skipped_and_a_sound_one_offered(store, damage, bit):
    scope = new_scope()
    store.add_messages(scope.thread_id, ["first", "second"])
    sound = store.take_snapshot(scope.thread_id)
    store.add_messages(scope.thread_id, "third")
    corrupt = store.take_snapshot(scope.thread_id)
    table = next(name for name in NEWEST if name in damage)
    with store.database.transaction("") as conn:
        query = f"{damage} WHERE thread_id = %(t)s AND {NEWEST[table]}"
        assert conn.execute(query, {"t": scope.thread_id, "bit": bit}).rowcount == 1

    assert store.snapshots.verify(scope) == {corrupt.id: False, sound.id: True}
    with pytest.raises(CorruptionError, match=f"{corrupt.id} is corrupt.*sound one is {sound.id}"):
        store.restore_snapshot(scope.thread_id, corrupt.id)
    restarted = SessionStore(store.database)
    restarted.restore_snapshot(scope.thread_id, sound.id)
    assert texts(restarted.get_session_messages(scope.thread_id)) == ["first", "second"]


@given(st.lists(st.booleans(), max_size=3))
def test_a_cut_off_session_offers_the_newest_sound_snapshot(store, saver, soundness):
    thread = uuid.uuid4().hex
    taken = [store.snapshots.take(Scope(thread_id=thread), []) for _ in soundness]
    damaged = [snapshot.id for snapshot, sound in zip(taken, soundness, strict=True) if not sound]
    with store.database.transaction("") as conn:
        conn.execute(
            "UPDATE snapshots SET blob = '' WHERE snapshot_id = ANY(%s::uuid[])", [damaged]
        )
    with pytest.raises(RuntimeError):
        say(chat(saver), "fail", thread)

    recovery = store.recovery(thread)

    offered = next((s for s in reversed(taken) if s.id not in damaged), None)
    newer = taken[taken.index(offered) + 1 :] if offered else taken
    assert recovery.snapshot == offered
    assert recovery.corrupt == tuple(snapshot.id for snapshot in reversed(newer))
    assert all(snapshot.id in recovery.message for snapshot in filter(None, [offered, *newer]))


def test_a_restore_brings_back_messages_and_plan_and_can_itself_be_undone(store, saver):
    graph = chat(saver)
    say(graph, "one")
    store.update_values("t", {"context_plan": {"agent/past": {"summary": "then"}}})
    snapshot = store.take_snapshot("t")
    say(graph, "ask")

    store.restore_snapshot("t", snapshot.id[:8].upper())

    assert store.get_values("t")["context_plan"] == {"agent/past": {"summary": "then"}}
    assert graph.get_state(config()).next == ()
    assert say(graph, "two") == ["one", "re: one", "two", "re: two"]
    undo = store.snapshots.list(Scope(thread_id="t"))[0]
    store.restore_snapshot("t", undo.id)
    assert (undo.reason, texts(store.get_session_messages("t"))[-1]) == ("restore", "ask")


def test_snapshots_add_no_rows_of_messages_and_free_those_that_only_they_hold(store):
    for number in range(10):
        store.add_messages("t", [f"question {number}", f"answer {number}"])
        snapshot = store.take_snapshot("t")
    assert rows(store.database, "session_messages") == rows(store.database, "session_links") == 20

    store.replace_messages("t", [])
    store.checkpointer.prune(["t"])
    store.snapshots.delete(Scope(thread_id="t"), snapshot.id)

    assert [occurrences(store.database, f"question {number}") for number in (8, 9)] == [1, 0]


@pytest.mark.parametrize("unknown", ["", "%", "\x00", uuid.UUID(int=0)])
def test_an_unknown_snapshot_is_not_found(store, unknown):
    store.add_messages("t", "hi")
    store.take_snapshot("t")

    with pytest.raises(NotFoundError, match="has no snapshot"):
        store.restore_snapshot("t", unknown)


def test_a_bad_setting_is_named():
    with pytest.raises(ConfigurationError, match=r"SnapshotSettings\.keep"):
        SnapshotSettings(keep=0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Here:\n```python\nprint(1)\n```", True),
        ("1. Run:\r\n   ~~~\r\n   make\r\n   ~~~", True),
        ("```sql\nSELECT 1", True),
        ("def total(items):\n    return sum(items)", True),
        ("```text\nDear Ann\n```\nand that is all", False),
        ("```\n```", False),
        ("Call `total` to define a class of problems; let me know.", False),
    ],
)
def test_code_is_told_from_prose(text, expected):
    assert contains_code(text) is expected
