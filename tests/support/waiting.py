"""Ports and waiting, for tests that run side by side on a busy machine."""

import socket
import time

PATIENCE = 60  # Seconds. Only a failing test waits this long.


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s for {what}.")
        time.sleep(0.02)
    return value


def wait_clear_of_window_edge(window=60, needed=10):
    """Return once `needed` seconds are left of the window, so that no limit resets mid-test."""
    left = window - time.time() % window
    if left < needed:
        time.sleep(left + 0.1)
