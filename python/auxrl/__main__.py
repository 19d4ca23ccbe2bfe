"""The `auxrl` command, with Gymnasium's environments."""

import os
import signal
import sys

from auxrl import _native


def main() -> None:
    # The command saves on Ctrl-C by itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # For `--env gym:MODULE:ID`. It comes last, so that no file there hides a library.
    sys.path.append(os.getcwd())
    sys.exit(_native.main(["auxrl", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
