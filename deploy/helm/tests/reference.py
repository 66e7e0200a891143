"""An MSM in BN254's G1 whose result is known: base i is (i + 1) times the generator."""

import functools
import random

from processes import directory

P = 0x30644E72E131A029B85045B68181585D97816A916871CA8D3C208C16D87CFD47
ORDER = 0x30644E72E131A029B85045B68181585D2833E84879B9709143E1F593F0000001
GENERATOR = (1, 2)
# Three chunks, the last of them short.
COUNT = 40_000


def add(left, right):
    (x1, y1), (x2, y2) = left, right
    rise, span = (3 * x1 * x1, 2 * y1) if left == right else (y2 - y1, x2 - x1)
    slope = rise * pow(span, -1, P) % P
    x = (slope * slope - x1 - x2) % P
    return x, (slope * (x1 - x) - y1) % P


def multiple(scalar):
    point = GENERATOR
    for bit in f"{scalar:b}"[1:]:
        point = add(point, point)
        if bit == "1":
            point = add(point, GENERATOR)
    return point


def raw(numbers):
    return b"".join(number.to_bytes(32, "little") for number in numbers)


@functools.cache
def msm():
    """A file of `raw` bases, a file of `le` scalars, and the result in hex."""
    draw, bases, files = random.Random(1), [GENERATOR], directory()
    while len(bases) < COUNT:
        bases.append(add(bases[-1], GENERATOR))
    scalars = [draw.randrange(ORDER) for _ in bases]
    (files / "bases").write_bytes(b"".join(map(raw, bases)))
    (files / "scalars").write_bytes(raw(scalars))
    total = sum(index * scalar for index, scalar in enumerate(scalars, 1)) % ORDER
    return files / "bases", files / "scalars", raw(multiple(total)).hex()
