"""drover.v1, through a client that is generated from the proto files."""

import grpc
import pytest
from drover.v1 import api_pb2, api_pb2_grpc
from google.protobuf import symbol_database
from installation import Installation

Code = grpc.StatusCode
METHODS = api_pb2.DESCRIPTOR.services_by_name["Drover"].methods_by_name


def connect(cluster):
    address, options = cluster.client["master"], [("grpc.enable_http_proxy", 0)]
    if not isinstance(cluster, Installation):
        return grpc.insecure_channel(address, options)
    authority = (cluster.dir / "keys/authority.crt").read_bytes()
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(authority), options)


def spec(script="true", **fields):
    return {"roles": [{"container": {"command": ["sh", "-c", script]}}]} | fields


class Api:
    def __init__(self, cluster, token=None):
        self.channel = connect(cluster)
        self.stub = api_pb2_grpc.DroverStub(self.channel)
        token = cluster.client["token"] if token is None else token
        self.metadata = [("authorization", f"Bearer {token}")] if token else []

    def __call__(self, method, /, **fields):
        kind = symbol_database.Default().GetSymbol(METHODS[method].input_type.full_name)
        request = (
            iter([kind(**fields)]) if method in ("UploadContext", "Attach") else kind(**fields)
        )
        return getattr(self.stub, method)(request, metadata=self.metadata, timeout=120)

    def failure(self, method, /, **fields):
        with pytest.raises(grpc.RpcError) as failure:
            self(method, **fields)
        return failure.value

    def code(self, method, /, **fields):
        return self.failure(method, **fields).code()
