"""Store two bases and compute an MSM, with stock grpcio and the .proto files alone.

pip install grpcio grpcio-tools
PYTHONPATH=proto python examples/msm.py 127.0.0.1:7400
"""

import sys
from collections.abc import Iterator, Sequence

import grpc

types = grpc.protos("bucketworks/v1/types.proto")
bases, bases_service = grpc.protos_and_services("bucketworks/v1/bases.proto")
msm, msm_service = grpc.protos_and_services("bucketworks/v1/msm.proto")

Point = tuple[int, int]
WORDS_PER_MESSAGE = 1 << 15


def pieces(numbers: Sequence[int]) -> Iterator[bytes]:
    """The numbers as 32-byte little-endian words, in messages of 1 MiB."""
    for start in range(0, len(numbers), WORDS_PER_MESSAGE):
        piece = numbers[start : start + WORDS_PER_MESSAGE]
        yield b"".join(number.to_bytes(32, "little") for number in piece)


def upload(channel: grpc.Channel, points: Sequence[Point]) -> str:
    """Store points of BN254 G1, and return their id."""

    def requests() -> Iterator[object]:
        announced = types.Points(
            group="bn254-g1", encoding=types.POINT_ENCODING_RAW, count=len(points)
        )
        yield bases.UploadBasesRequest(header=bases.UploadHeader(points=announced))
        for piece in pieces([coordinate for point in points for coordinate in point]):
            yield bases.UploadBasesRequest(points=piece)

    return str(bases_service.BasesServiceStub(channel).UploadBases(requests()).bases.id)


def compute(channel: grpc.Channel, name_or_id: str, scalars: Sequence[int]) -> Point:
    """The sum of each scalar times its base."""

    def requests() -> Iterator[object]:
        vector = msm.ScalarVector(encoding=types.SCALAR_ENCODING_LE, count=len(scalars))
        one = msm.Msm(bases=name_or_id, output_encoding=types.POINT_ENCODING_RAW)
        yield msm.ComputeRequest(header=msm.ComputeHeader(msms=[one], vectors=[vector]))
        for piece in pieces(scalars):
            yield msm.ComputeRequest(scalars=piece)

    point = msm_service.MsmServiceStub(channel).Compute(requests()).results[0].point
    return int.from_bytes(point[:32], "little"), int.from_bytes(point[32:], "little")


if __name__ == "__main__":
    with grpc.insecure_channel(sys.argv[1]) as connection:
        generator = (1, 2)
        key = upload(connection, [generator, generator])
        print(*compute(connection, key, [2, 3]))
