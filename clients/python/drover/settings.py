"""Finding the cluster, as the drover command does."""

from __future__ import annotations

import os
import re
import urllib.parse
from pathlib import Path
from typing import Any

from .connection import UNAVAILABLE, Connection, Error

GRPC_PORT, HTTP_PORT = 8081, 8080
HTTP_PORT_FIELD = 11
LOOPBACK = r"localhost|::1|127(\.\d+){3}"


def _client_file(master: str) -> dict[str, Any]:
    """One that the user did not name is not for another master, which must not get its token."""
    import yaml

    home, variables = Path.home(), os.environ
    login = Path(variables.get("XDG_CONFIG_HOME", home / ".config"), "drover/client.yaml")
    local = Path(variables.get("XDG_DATA_HOME", home / ".local/share"), "drover/client.yaml")
    path = Path(variables.get("DROVER_CONFIG") or (login if login.exists() else local))
    if master and not path.exists() and "DROVER_CONFIG" not in variables:
        return {}
    if not path.exists():
        raise FileNotFoundError(f"there is no {path}; run drover login or drover up, or give a URL")
    with path.open("rb") as file:
        found = yaml.safe_load(file)
    if not isinstance(found, dict) or not found.get("http"):
        raise ValueError(f"{path}: http: is required; run drover login again")
    return found if master in ("", found.get("master")) or "DROVER_CONFIG" in variables else {}


def _ask_for_http_port(address: str, secure: bool, token: str, authority: str) -> int:
    try:
        import grpc
        from google.protobuf import empty_pb2, unknown_fields
    except ImportError:
        raise ValueError(
            f"DROVER_MASTER={address} is a gRPC port; give Client the master's URL, or let it ask"
            " for that with: pip install grpcio protobuf"
        ) from None
    trust = grpc.ssl_channel_credentials(authority.encode() or None)
    with grpc.secure_channel(address, trust) if secure else grpc.insecure_channel(address) as link:
        try:
            reply = link.unary_unary("/drover.v1.Drover/GetCluster")(
                b"", timeout=10, metadata=[("authorization", f"Bearer {token}")]
            )
        except grpc.RpcError as error:
            raise Error(error.code().value[0], f"{address}: {error.details()}") from None
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(reply))
    return int(next(each.data for each in fields if each.field_number == HTTP_PORT_FIELD))


def _urls_of(master: str, token: str, authority: str, allow_plain_text: bool) -> list[str]:
    """The HTTP addresses of the masters in DROVER_MASTER, which all have the same ports."""
    addresses = [urllib.parse.urlsplit(f"//{each.strip()}") for each in master.split(",")]
    local = all(re.fullmatch(LOOPBACK, each.hostname or "") for each in addresses)
    secure = bool(authority) or not (local or allow_plain_text)
    hosts = [re.sub(r":\d+$", "", each.netloc) for each in addresses]
    for address in addresses:
        try:
            usual = address.port in (None, GRPC_PORT)
            port = (
                HTTP_PORT if usual else _ask_for_http_port(address.netloc, secure, token, authority)
            )
        except Error as error:
            if error.code != UNAVAILABLE or address is addresses[-1]:
                raise
        else:
            break
    return [f"{'https' if secure else 'http'}://{host}:{port}" for host in hosts]


def connect(
    url: str | None, token: str | None, authority: str, allow_plain_text: bool, patience: float
) -> Connection:
    token = token or os.environ.get("DROVER_TOKEN")
    master = os.environ.get("DROVER_MASTER", "")
    url = url or (master if "://" in master else None)
    # The file's token never goes to an address from elsewhere.
    file = {} if url else _client_file(master)
    token = token or file.get("token")
    authority = authority or file.get("authority", "")
    allow_plain_text = allow_plain_text or file.get("allow_plain_text") is True
    if not token:
        raise ValueError("give a token, or set DROVER_TOKEN")
    if url:
        urls = [url]
    elif master in ("", file.get("master")):
        first = urllib.parse.urlsplit(file["http"])
        hosts = [re.sub(r":\d+$", "", each) for each in file.get("master", "").split(",")[1:]]
        urls = [file["http"], *(f"{first.scheme}://{host}:{first.port}" for host in hosts)]
    else:
        urls = _urls_of(master, token, authority, allow_plain_text)
    for parts in map(urllib.parse.urlsplit, urls):
        if parts.scheme not in ("http", "https"):
            raise ValueError(f"{parts.geturl()} must begin with https:// or http://")
        loopback = re.fullmatch(LOOPBACK, parts.hostname or "")
        if parts.scheme == "http" and not loopback and not allow_plain_text:
            raise ValueError(f"{parts.geturl()} needs https, or allow_plain_text")
    return Connection(urls, token, authority, patience)
