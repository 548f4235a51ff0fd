"""Runs a cell as Jupyter's clients do. Usage: run_cell.py LINK CODE [KERNEL]

Prints the kernel's identifier, and the cell's result.
"""

import json
import sys

import requests
import websocket

base, token = sys.argv[1].split("?token=")
login = {"Authorization": "token " + token}
kernel = "".join(sys.argv[3:]) or requests.post(base + "api/kernels", headers=login).json()["id"]
channel = websocket.create_connection(
    f"ws{base[4:]}api/kernels/{kernel}/channels", 100, header=login
)
header = {"msg_id": "1", "msg_type": "execute_request", "session": "s", "version": "5.3"}
cell = {"content": {"code": sys.argv[2], "silent": False}, "channel": "shell"}
channel.send(json.dumps(cell | {"header": header, "parent_header": {}, "metadata": {}}))
while (message := json.loads(channel.recv()))["msg_type"] != "execute_result":
    assert message["msg_type"] != "error", message
print(kernel, message["content"]["data"]["text/plain"])
