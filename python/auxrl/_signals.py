"""Makes the signals that would kill a script save its run first."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

from auxrl import _native

# What `kill`, a closed terminal and job schedulers send.
REQUESTS = [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU]
STATUS = 130


@contextlib.contextmanager
def stopping() -> Iterator[_native.Stop]:
    """Gives a flag that these signals set. The script then exits, as it would have. Its own handlers are left alone."""
    stop = _native.Stop()
    process = os.getpid()
    received = []

    def handle(number: int, _: object) -> None:
        if os.getpid() != process:
            # An environment's forked child dies as it would without auxrl.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        received.append(number)
        stop.set()
        raise SystemExit(STATUS)

    is_main = threading.current_thread() is threading.main_thread()
    handled = [number for number in REQUESTS if is_main and signal.getsignal(number) is signal.SIG_DFL]
    try:
        for number in handled:
            signal.signal(number, handle)
        yield stop
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            raise SystemExit(STATUS) from None
