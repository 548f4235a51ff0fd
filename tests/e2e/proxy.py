"""A TCP proxy on loopback, through which a test can break a connection."""

import contextlib
import socket
import threading


class Proxy:
    def __init__(self, connect, listener=None):
        self.connect = connect
        self.listener = listener or socket.create_server(("127.0.0.1", 0))
        self.sockets = []
        self.refusing = False
        # While this is clear, nothing passes and nothing says so.
        self.flowing = threading.Event()
        self.flowing.set()
        # Given each piece that a client sends. If it returns true, the piece is still delivered,
        # and the client is cut off before any answer.
        self.cut_after = lambda data: False
        threading.Thread(target=self._accept, daemon=True).start()

    @classmethod
    def to_port(cls, port):
        return cls(lambda: socket.create_connection(("127.0.0.1", port)))

    @property
    def port(self):
        return self.listener.getsockname()[1]

    def cut(self):
        self.refusing = True
        while self.sockets:
            self._close(self.sockets.pop())

    def heal(self):
        self.refusing = False
        self.flowing.set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut()
        self.flowing.set()
        self._close(self.listener)

    @staticmethod
    def _close(end):
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError), self.listener:
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError), client, self.connect() as server:
            if self.refusing:
                return
            self.sockets += [client, server]
            answers = threading.Thread(target=self._pump, args=(server, client), daemon=True)
            answers.start()
            self._pump(client, server, self.cut_after)
            answers.join()

    def _pump(self, source, target, cut_after=lambda data: False):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.flowing.wait()
                cutting = cut_after(data)
                if cutting:
                    self._close(source)
                target.sendall(data)
                if cutting:
                    return
        self.flowing.wait()
        self._close(target)
