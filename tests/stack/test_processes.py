import os
import subprocess
import sys

import psutil

from leveret.stack.processes import Process
from tests.support.servers import eventually, gone

OWNER = """
import os, pathlib, sys
from leveret.stack.processes import Process
process = Process([["sleep", "300"], ["sleep", "300"]], os.environ, pathlib.Path(sys.argv[1]))
print("started", flush=True)
input()
"""


def test_services_end_when_their_owner_is_killed(tmp_path):
    command = [sys.executable, "-c", OWNER, tmp_path / "log"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        services = [child for child in psutil.Process(owner.pid).children() if child.name() == "sleep"]
        owner.kill()
    assert len(services) == 2
    eventually(lambda: all(map(gone, services)), "the orphans to end", 30)


def test_what_a_dead_service_leaves_behind_is_ended_with_it(tmp_path):
    process = Process([["sh", "-c", "sleep 300 & echo $!; exit 7"]], os.environ, tmp_path / "log")
    process.wait(30)
    orphan = psutil.Process(int((tmp_path / "log").read_text()))
    assert process.status == 7 and not gone(orphan)
    process.kill()
    eventually(lambda: gone(orphan), "the orphan to end", 30)
