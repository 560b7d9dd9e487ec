"""A TCP relay on loopback that can be cut."""

import socket
import threading
from contextlib import suppress


class Cable:
    def __init__(self, target_port):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._target_port = target_port
        self._ends = set()
        self._lost = set()  # What arrives on these goes nowhere.
        self._fault = None
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Close every connection, and each new one."""
        self._fault = "cut"
        _close(*self._ends)

    def go_silent(self):
        """Lose all traffic. Connections from before `mend` never hear of it, as behind a NAT."""
        self._fault = "silent"
        self._lost |= self._ends

    def mend(self):
        self._fault = None

    def close(self):
        _close(self._listener, *self._ends)

    def _accept(self):
        with suppress(OSError):
            while True:
                self._connect(self._listener.accept()[0])

    def _connect(self, near):
        try:
            far = socket.create_connection(("127.0.0.1", self._target_port))
        except OSError:
            return _close(near)
        self._ends |= {near, far}
        if self._fault == "cut":
            return _close(near, far)
        if self._fault == "silent":
            self._lost |= {near, far}
        for source, sink in (near, far), (far, near):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._carry, args=(source, sink), daemon=True).start()
        return None

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if source not in self._lost:
                    sink.sendall(data)
        _close(source) if source in self._lost else _close(source, sink)


def _close(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()
