"""Threads to age."""

from datetime import UTC, datetime, timedelta

from langchain_core.embeddings import Embeddings
from langchain_core.messages import convert_to_messages

from benchmarks.filler import fact
from tests.support.texts import chat

FACTS = [fact(turn) for turn in range(0, 12, 2)]


class NoEmbeddings(Embeddings):
    def embed_documents(self, texts):
        raise AssertionError("ageing must not embed")

    def embed_query(self, text):
        raise AssertionError("ageing must not embed")


def in_days(days):
    return datetime.now(UTC) + timedelta(days=days)


def conversation():
    messages = convert_to_messages(chat(12, dict(zip(range(0, 12, 2), FACTS, strict=True))))
    return [message.model_copy(update={"id": f"m{n}"}) for n, message in enumerate(messages)]


def seed(ctx, thread="t", tenant="acme", user=None):
    return ctx.sessions.add_messages(thread, conversation(), tenant_id=tenant, user_id=user)


def stored(ctx, thread="t", tenant="acme"):
    return ctx.sessions.get_session_messages(thread, None, tenant_id=tenant)


def text_of(messages):
    return "\n".join(message.text for message in messages)


def files_in(folder, pattern="session.*"):
    return sorted(folder.rglob(pattern))
