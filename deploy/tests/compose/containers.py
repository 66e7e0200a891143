"""The Docker engine, and the images that the tests build in it."""

import functools
import os
import shlex
import subprocess
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
DEPLOY = ROOT / "deploy"


def run(*command, **options):
    """The output of a command that must succeed."""
    options = {"timeout": 180} | options
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, **options
    )
    if done.returncode:
        words = shlex.join(map(str, command))
        raise AssertionError(f"{words}: {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def succeeds(*command):
    try:
        run(*command)
    except (AssertionError, FileNotFoundError):
        return False
    return True


def docker(*arguments, **options):
    return run("docker", *arguments, **options)


def eventually(what, condition, seconds=60):
    """Waits for a condition to return something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {seconds} s for {what}")
        time.sleep(0.3)
    return found


def once(make):
    """Like `functools.cache`, but no later test waits for the same failure again."""

    @functools.cache
    def outcome():
        try:
            return make()
        except (AssertionError, subprocess.TimeoutExpired) as error:
            return error

    def get():
        if isinstance(outcome(), Exception):
            raise outcome()
        return outcome()

    return get


@once
def stand_ins():
    """The variables that name the base images. Skips the test if there is no engine."""
    if not succeeds("docker", "info"):
        raise unittest.SkipTest("there is no Docker engine")
    lines = run(Path(__file__).with_name("stand-ins"), timeout=1800).splitlines()
    return dict(line.split("=") for line in lines)


@functools.cache
def compose_command():
    if chosen := os.environ.get("BUCKETWORKS_COMPOSE"):
        return shlex.split(chosen)
    plugin = succeeds("docker", "compose", "version")
    return ["docker", "compose"] if plugin else ["docker-compose"]


def promtool(*arguments, **options):
    """Runs it in deploy/prometheus."""
    return docker(
        *("run", "--rm", "--interactive", "--network=none", "--entrypoint=promtool"),
        *("--volume", f"{DEPLOY}/prometheus:/rules:ro", "--workdir=/rules"),
        stand_ins()["PROMETHEUS_IMAGE"],
        *arguments,
        **({"input": ""} | options),
    )
