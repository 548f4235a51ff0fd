"""Finding the cluster, as the drover command does."""

from __future__ import annotations

import os
import re
import urllib.parse
from pathlib import Path
from typing import Any

from .connection import Connection


def _client_file() -> dict[str, Any]:
    import yaml

    home, variables = Path.home(), os.environ
    login = Path(variables.get("XDG_CONFIG_HOME", home / ".config"), "drover/client.yaml")
    local = Path(variables.get("XDG_DATA_HOME", home / ".local/share"), "drover/client.yaml")
    path = Path(variables.get("DROVER_CONFIG") or (login if login.exists() else local))
    if not path.exists():
        raise FileNotFoundError(f"there is no {path}; run drover login or drover up, or give a URL")
    with path.open("rb") as file:
        found = yaml.safe_load(file)
    if not isinstance(found, dict) or not found.get("http"):
        raise ValueError(f"{path}: http: is required; run drover login again")
    return found


def connect(
    url: str | None, token: str | None, authority: str, allow_plain_text: bool, patience: float
) -> Connection:
    token = token or os.environ.get("DROVER_TOKEN")
    urls = [url] if url else []
    # The file's token never goes to an address from elsewhere.
    if not url:
        file = _client_file()
        first = urllib.parse.urlsplit(file["http"])
        hosts = [re.sub(r":\d+$", "", each) for each in file.get("master", "").split(",")[1:]]
        urls = [file["http"], *(f"{first.scheme}://{host}:{first.port}" for host in hosts)]
        token = token or file.get("token")
        authority = authority or file.get("authority", "")
        allow_plain_text = allow_plain_text or file.get("allow_plain_text") is True
    if not token:
        raise ValueError("give a token, or set DROVER_TOKEN")
    for parts in map(urllib.parse.urlsplit, urls):
        if parts.scheme not in ("http", "https"):
            raise ValueError(f"{parts.geturl()} must begin with https:// or http://")
        loopback = re.fullmatch(r"localhost|::1|127(\.\d+){3}", parts.hostname or "")
        if parts.scheme == "http" and not loopback and not allow_plain_text:
            raise ValueError(f"{parts.geturl()} needs https, or allow_plain_text")
    return Connection(urls, token, authority, patience)
