"""Gives a stock and a linked prover their turns, and reports the gain beside Amdahl's law.

If MSMs take a share s of the stock proof, and the library does them k times as fast, the law allows
a gain of 1 / (1 - s + s / k). Both s and k are measured inside the proofs. The time of the hook
itself, such as its copy of the bases, is not in k, so it counts against the link.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple


class Timing(NamedTuple):
    proof: float
    msm: float


def covered(intervals: list[tuple[float, float]]) -> float:
    """The length of their union, since a prover may run several MSMs at once."""
    total, reached = 0.0, float("-inf")
    for start, end in sorted(intervals):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total


class Prover:
    """A running build, which has loaded its key."""

    def __init__(self, command: list[str]) -> None:
        self.backend = ""
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | {"BUCKETWORKS_VERBOSE": "1"},
        )
        if (line := self.process.stdout.readline()) != "ready\n":
            sys.exit(
                f"error: {command[0]} did not start: {line}{self.process.stdout.read()}"
            )

    def prove(self) -> Timing:
        print(file=self.process.stdin, flush=True)
        msms = []
        for line in self.process.stdout:
            now = time.monotonic() * 1e3
            if not (millis := re.search(r"([0-9.]+) ms$", line)):
                sys.stderr.write(line)
            elif line.startswith("proved"):
                if not msms:
                    sys.exit(f"error: {self.process.args[0]} logged no MSM")
                return Timing(float(millis[1]), covered(msms))
            else:
                msms.append((now - float(millis[1]), now))
                if backend := re.search(r"in process \((.*)\)", line):
                    self.backend = backend[1]
        sys.exit(f"error: {self.process.args[0]} made no proof")


def compare(out: Path, name: str, log_size: int, turns: int) -> None:
    keys = out / f"keys/{name}-{log_size}"

    def command(build: str, action: str) -> list[str]:
        return [str(out / build / name), action, str(log_size), str(keys)]

    if not (keys / "keys").exists():
        subprocess.run(command("stock", "setup"), check=True, capture_output=True)
    if turns == 0:
        return
    provers = [Prover(command(build, "prove")) for build in ("stock", "linked")]
    timings = [[], []]
    for _ in range(1 + turns):
        for prover, times in zip(provers, timings, strict=True):
            times.append(prover.prove())
            subprocess.run(command("stock", "verify"), check=True, capture_output=True)
    for prover in provers:
        prover.process.communicate()

    # Each build's first proof starts its threads, and is left out.
    stock, linked = (
        Timing(*map(median, zip(*times[1:], strict=True))) for times in timings
    )
    share, msm_gain = stock.msm / stock.proof, stock.msm / linked.msm
    gain, allowed = stock.proof / linked.proof, 1 / (1 - share + share / msm_gain)
    print(
        f"| {name}, 2^{log_size}, {provers[1].backend} | {stock.proof:.0f} | {linked.proof:.0f} "
        f"| {gain:.2f}x | {share:.0%} | {msm_gain:.2f}x | {allowed:.2f}x | {gain / allowed:.0%} "
        f"| {1 / (1 - share):.2f}x |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-rust-provers")
    parser.add_argument("out", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--log-size", type=int, default=18)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--provers", default="halo2,groth16")
    options = parser.parse_args()
    print(
        "| Prover | Stock, ms | Linked, ms | Speed-up | MSM's share of stock | Speed-up of MSM "
        "| Amdahl's law allows | Reached | With free MSMs |"
    )
    print("|---" * 9 + "|")
    for name in options.provers.split(","):
        compare(options.out, name, options.log_size, options.turns)


if __name__ == "__main__":
    main()
