"""Ending a command in good order when the process is asked to end."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Run the usual clean-up on SIGTERM, or when the terminal is closed."""

    def end(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Only the main thread may set a handler. A signal that is ignored, as under nohup, stays so.
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, end)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
