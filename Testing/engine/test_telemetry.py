import os
import subprocess
import sys

# Python's own connections are stopped before they start. A library's native code would leave a socket open.
WATCHED = """
import os, stat, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print(event, arguments, file=sys.stderr)
        os._exit(9)

def is_socket(descriptor):
    try:
        return stat.S_ISSOCK(os.fstat(descriptor).st_mode)
    except OSError:
        return False

sys.addaudithook(refuse)
import prostate_pancreas_ai.networks.bundle  # MONAI imports ONNX Runtime before we do
from prostate_pancreas_ai.cli import main

sys.exit(main() or any(map(is_socket, range(3, 256))))
"""


def test_a_run_writes_nothing_under_an_empty_home_and_opens_no_connection(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    settled = ("XDG_", "ORT_", "HF_", "PPAI_HOME", "MPL", "CI", "GITHUB_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(settled)}
    environment |= dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA", "APPDATA"), str(home))
    command = [sys.executable, "-c", WATCHED, "demo", "-o", tmp_path / "out"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert list(home.rglob("*")) == []
