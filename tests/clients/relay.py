"""A port on 127.0.0.1 that passes its connections on to a server, and can record their bytes."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def relay(target: int | str, recording: bytearray | None = None) -> Iterator[int]:
    """`target` is a port on 127.0.0.1, or a socket's path. Gives the relay's own port."""
    family, address = (socket.AF_UNIX, target) if isinstance(target, str) else (socket.AF_INET, ("127.0.0.1", target))

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with socket.socket(family) as server, suppress(ConnectionError):
                server.connect(address)
                other_end = {self.request: server, server: self.request}
                while True:
                    for end in select.select(list(other_end), [], [])[0]:
                        data = end.recv(65536)
                        if not data:
                            return
                        if recording is not None:
                            recording.extend(data)
                        other_end[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=[0.05]).start()
        try:
            yield listener.server_address[1]
        finally:
            listener.shutdown()
