"""The `auxrl` command, with Gymnasium's environments."""

import os
import signal
import sys

from auxrl import _native, _signals


def main() -> None:
    # The command saves on these signals by itself. While it trains, an exception also gets it out of a step that hangs.
    trains = sys.argv[1:2] in (["train"], ["imitate"])
    for number in [signal.SIGINT, signal.SIGTERM]:
        signal.signal(number, signal.default_int_handler if trains else signal.SIG_DFL)
    os.register_at_fork(after_in_child=_restore_signals)
    # For `--env gym:MODULE:ID`. It comes last, so that no file there hides a library.
    sys.path.append(os.getcwd())
    status = _native.main(["auxrl", *sys.argv[1:]])
    sys.exit(status)


def _restore_signals() -> None:
    """Lets an environment end the children that it forks."""
    for number in [signal.SIGINT, *_signals.REQUESTS]:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


if __name__ == "__main__":
    main()
