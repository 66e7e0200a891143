#!/bin/sh
# Generates the Go package of the public API in ./bucketworks/v1. PROTOC replaces the command protoc.
set -eu
${PROTOC:-protoc} --proto_path=../../proto \
  --plugin=protoc-gen-go="$(go tool -n protoc-gen-go)" --go_out=. \
  --plugin=protoc-gen-go-grpc="$(go tool -n protoc-gen-go-grpc)" --go-grpc_out=. \
  ../../proto/bucketworks/v1/*.proto
