"""Commands and servers, in an environment that leads to none of the user's own clusters."""

import atexit
import os
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
TOOLS = ROOT / "target/helm"

_home = tempfile.TemporaryDirectory(prefix="bucketworks-helm-")
atexit.register(_home.cleanup)
HOME = Path(_home.name)
ENV = {
    "PATH": os.environ["PATH"],
    "HOME": str(HOME),
    "KUBECONFIG": str(HOME / "kubeconfig"),
}


class Failed(AssertionError):
    """A command's exit status was not zero. The message is its output."""


def directory():
    return Path(tempfile.mkdtemp(dir=HOME))


def run(*command, env=None, **options):
    done = subprocess.run(
        command,
        env=ENV | (env or {}),
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
        **options,
    )
    if done.returncode:
        raise Failed(done.stdout + done.stderr)
    return done.stdout


def until(condition, explain):
    """Returns the condition's first true value. An error of a command or socket is false."""
    deadline, error = time.monotonic() + 60, None
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except (Failed, OSError) as caught:
            error = caught
        time.sleep(0.1)
    raise AssertionError(f"timed out: {error}\n{explain()}")


class Server:
    def __init__(self, *command, env=None):
        self.log = directory() / "log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, env=ENV | (env or {}), stdout=log, stderr=log
            )
        atexit.register(self.kill)

    def wait_for(self, condition):
        def alive_and_true():
            assert self.process.poll() is None, self.log.read_text()
            return condition()

        until(alive_and_true, self.log.read_text)

    def kill(self):
        self.process.kill()
        self.process.wait()
