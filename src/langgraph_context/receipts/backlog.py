"""Calls that wait to be stored, and the thread that stores them."""

import os
import threading
from collections.abc import Callable, Sequence

from langgraph_context.errors import StorageError
from langgraph_context.logs import Logger
from langgraph_context.receipts.calls import Compiled

log = Logger(__name__)

# By then the turn is waiting for its model, and has no use for the interpreter.
_DELAY_SECONDS = 0.2
_MOST_WAITING = 2000


class Backlog:
    """The thread lives only while there is work. It is no daemon, so a script's exit waits."""

    _waiting: list[Compiled]
    _worker: threading.Thread | None
    _hurry: threading.Event
    _lock: threading.Lock
    _storing: threading.Lock

    def __init__(self, store: Callable[[Sequence[Compiled]], None]) -> None:
        self._store = store
        self._start_afresh()

    def add(self, compiled: Compiled) -> None:
        self._leave_parent()
        with self._lock:
            if len(self._waiting) >= _MOST_WAITING:
                log.warning("receipt_dropped", cause="the database is not keeping up")
                return
            self._waiting.append(compiled)
            if self._worker is None:
                self._hurry.clear()
                worker = threading.Thread(
                    target=self._work, name="langgraph-context-receipts", daemon=False
                )
                worker.start()
                self._worker = worker

    def flush(self) -> None:
        """Store what is waiting, each thread's calls together. Failures are logged."""
        self._leave_parent()
        with self._storing:
            with self._lock:
                waiting, self._waiting = self._waiting, []
            threads: dict[object, list[Compiled]] = {}
            for each in waiting:
                threads.setdefault((each.scope.tenant, each.scope.thread_id), []).append(each)
            for calls in threads.values():
                try:
                    self._store(calls)
                except Exception as error:
                    log.warning("receipts_not_stored", error=type(error).__name__)
                    if isinstance(error, StorageError):
                        break  # Each of the others would wait as long for the same answer.

    def close(self) -> None:
        self._leave_parent()
        if worker := self._worker:
            self._hurry.set()
            worker.join()

    def _work(self) -> None:
        while True:
            self._hurry.wait(_DELAY_SECONDS)
            self.flush()
            with self._lock:
                if not self._waiting:
                    self._worker = None
                    return

    def _leave_parent(self) -> None:
        if self._process != os.getpid():
            self._start_afresh()

    def _start_afresh(self) -> None:
        self._process = os.getpid()
        self._waiting, self._worker = [], None
        self._hurry = threading.Event()
        self._lock, self._storing = threading.Lock(), threading.Lock()
