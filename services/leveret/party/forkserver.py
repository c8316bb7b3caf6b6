"""The fork server's program: import everything once, then fork a job process for each socket received."""

from __future__ import annotations

import gc
import importlib
import os
import signal
import socket
import sys

# What libraries would otherwise import on first use, in every job.
_ALSO = ("torch._dynamo", "sklearn.metrics", "pyarrow.csv", "leveret_core.transport.rabbit", "httpcore")


def main() -> None:
    requests = socket.socket(fileno=int(sys.argv[1]))
    gc.disable()
    from leveret.party.attempt import live

    for name in _ALSO:
        importlib.import_module(name)
    gc.freeze()  # so that collections in a child do not copy the pages that it shares with us
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        requests.send(b"r")
        while handles := socket.recv_fds(requests, 1, 1)[1]:
            if os.fork() == 0:
                try:
                    requests.close()
                    os.setpgid(0, 0)
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    os.set_inheritable(handles[0], False)
                    live(socket.socket(fileno=handles[0]))
                finally:
                    os._exit(1)
            os.close(handles[0])
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
