"""How long a command waits for a master that it has not reached yet."""

import signal
import socket
import subprocess
import time

from harness import BIN, PATIENCE, clean_environment, execute


def test_an_unreachable_master_gets_a_plain_message(cluster):
    result = execute("drover", "--master", "127.0.0.1:1", "list", "jobs", check=False)
    assert result.stderr == "drover: cannot reach the master at 127.0.0.1:1; is it running?\n"


def test_a_master_that_is_slow_to_answer_is_waited_for(new_cluster):
    cluster = new_cluster(agents=0)
    with cluster.frozen("master"):
        listing = cluster.background("list", "jobs")
        assert listing.stderr.readline().endswith("(trying again)\n")
    listing.communicate()
    assert listing.returncode == 0


def test_a_command_that_was_held_up_while_it_connected_tries_again():
    with socket.create_server(("127.0.0.1", 0)) as port:
        command = subprocess.Popen(
            [BIN / "drover", "--master", f"127.0.0.1:{port.getsockname()[1]}", "list", "jobs"],
            env=clean_environment(),
            stderr=subprocess.PIPE,
            text=True,
        )
        port.settimeout(PATIENCE)
        port.accept()[0].close()
        with port.accept()[0]:  # So it has seen its first try fail.
            command.send_signal(signal.SIGSTOP)
    time.sleep(3.5)  # The fault: longer than a try to connect may take.
    command.send_signal(signal.SIGCONT)
    first = command.stderr.readline()
    command.kill()
    command.communicate()
    assert first.endswith("(trying again)\n")
