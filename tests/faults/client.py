"""A client that tries both masters until one answers."""

import itertools
import time

import grpc
from drover.v1 import api_pb2_grpc
from google.protobuf import symbol_database
from harness import PATIENCE
from rpc import METHODS, Code

OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 300),
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),
]


class Client:
    def __init__(self, lab):
        self.lab = lab
        self.addresses = itertools.cycle(lab.addresses)
        self._move_on()

    def _move_on(self):
        credentials = grpc.ssl_channel_credentials(self.lab.authority)
        channel = grpc.secure_channel(next(self.addresses), credentials, OPTIONS)
        self.stub = api_pb2_grpc.DroverStub(channel)

    def __call__(self, method, /, **fields):
        """A stream gives a list."""
        kind = symbol_database.Default().GetSymbol(METHODS[method].input_type.full_name)
        metadata = [("authorization", f"Bearer {self.lab.token}")]
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                answer = getattr(self.stub, method)(kind(**fields), metadata=metadata, timeout=4)
                return list(answer) if METHODS[method].server_streaming else answer
            except grpc.RpcError as error:
                passing = error.code() in (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED)
                if not passing or time.monotonic() > deadline:
                    raise
            self._move_on()
            time.sleep(0.05)

    def all(self, method, field, **fields):
        token = ""
        while True:
            page = self(method, page={"size": 1000, "token": token}, **fields)
            yield from getattr(page, field)
            if not (token := page.next_page_token):
                return
