import signal

import pytest

# A shell's background jobs start with Ctrl-C ignored, and Python then installs no handler for it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_a_new_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
