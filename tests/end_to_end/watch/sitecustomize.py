"""On PYTHONPATH, this makes every Python process note and refuse any attempt to reach beyond the loopback interface."""

import os
import sys

LOCAL = {None, "", "localhost", "127.0.0.1", "::1", os.uname().nodename}


def note(line):
    with open(os.environ["NETWORK_DIARY"], "a") as diary:  # noqa: PTH123
        diary.write(f"{line}\n")


def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in LOCAL:
        note(f"outside {host}")
        raise OSError(f"{host} is not on this machine")


note(f"watching {' '.join(sys.orig_argv)!r}")
sys.addaudithook(watch)
