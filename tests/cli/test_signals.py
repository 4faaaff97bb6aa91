import signal

import pytest

from langgraph_context.cli.signals import unwinding_on_signals


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGHUP, 129)])
def test_a_signal_unwinds_the_command_unless_it_is_ignored(number, status):
    before = signal.signal(number, signal.SIG_IGN)
    try:
        with unwinding_on_signals():
            signal.raise_signal(number)
        signal.signal(number, signal.SIG_DFL)
        with pytest.raises(SystemExit) as ended, unwinding_on_signals():
            signal.raise_signal(number)
        assert (ended.value.code, signal.getsignal(number)) == (status, signal.SIG_DFL)
    finally:
        signal.signal(number, before)
