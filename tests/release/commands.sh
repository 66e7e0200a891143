#!/usr/bin/env bash
# commands.sh BINARY: a user's script, written for the last release. It needs an empty cluster in
# BUCKETWORKS_SERVER and the files of inputs.sh, and must print the same with every later binary.
#
# A release may add fields to JSON, and lines that start with a new word to `bases show` and `plan`.
# So those are filtered, as are times and whatever depends on the machine.
set -euo pipefail
bucketworks=$1

# text ARGUMENT...: the command must succeed.
text() {
  echo "\$ $*"
  "$bucketworks" "$@"
}

# json FILTER ARGUMENT...
json() {
  echo "\$ ${*:2} --json"
  "$bucketworks" "${@:2}" --json | jq -ec "$1"
}

# lines PATTERN ARGUMENT...: the lines of the output that match.
lines() {
  echo "\$ ${*:2}"
  "$bucketworks" "${@:2}" | grep -E "$1"
}

# refused STATUS ARGUMENT...: the command must end so. The words of its error may change.
refused() {
  local status=0
  text "${@:2}" 2>refusal || status=$?
  if [[ $status != "$1" || ! -s refusal ]]; then
    echo "error: \`${*:2}\` ended with $status instead of $1, or gave no cause: $(<refusal)" >&2
    exit 1
  fi
}

set='{id, group, count, subgroup_checked, names}'
scalars=(--scalars scalars.text --scalar-format text)

text groups
json 'map({name, scalar_bits, scalar_bytes, point_bytes, encodings})' groups

text bases add bn254-g1.raw --format raw --group bn254-g1 --name key
text bases add bn254-g1.raw --format raw --group bn254-g1 --name alias
json "$set" bases add bls12-381-g2.raw --format raw --group bls12-381-g2 --name g2 --trusted
json "$set" bases add pallas.raw --format raw --group pallas
refused 1 bases add bls12-381-g1.raw --format raw --group bls12-381-g1 --name alias
text bases add bls12-381-g1.raw --format raw --group bls12-381-g1 --name alias --replace
refused 1 bases add pallas.raw --format raw --group bn254-g1
text bases list
json "map($set)" bases list
lines '^(id|names|group|points|subgroup|tables) ' bases show g2
json "$set + {tables}" bases show key
json 'map({points, warm_points, table_bytes, layout, failure}) | sort' bases prepare key
refused 1 bases show unknown

for encoding in raw montgomery arkworks arkworks-compressed zcash zcash-compressed gnark gnark-compressed evm; do
  text msm --bases alias "${scalars[@]}" --output-format "$encoding"
done
for split in points windows; do
  text msm --bases g2 "${scalars[@]}" --split "$split" --timeout 60 --retries 2
done
text msm --bases key --scalars scalars.hex --scalar-format hex
text msm --bases key --scalars scalars.be --scalar-format be
text msm --bases key --scalars unreduced.text --scalar-format text --reduce --offset 3
text msm --points pallas.raw --format raw --group pallas "${scalars[@]}"
text msm --points pallas.raw --format raw --group pallas "${scalars[@]}" --local --backend portable --threads 1
json '{point, encoding, types: [.jobs, (.shares[0] | .worker, .points, .low_bit, .high_bit),
  (.seconds | .admit, .receive, .compute, .combine, .workers) | type]}' msm --bases key "${scalars[@]}"
refused 1 msm --bases key --scalars unreduced.text --scalar-format text
refused 1 msm --bases key "${scalars[@]}" --offset 1
refused 1 msm --bases unknown "${scalars[@]}"
refused 2 msm --bases key

# The speeds vary, and with them the columns' widths.
"$bucketworks" status | awk 'NR > 2 { print $1, $3 }'
json '[.jobs, .buffered_bytes, (.workers[0] | .name, .address, .state, .backend, .threads, .speed, .tasks,
  .backlog_seconds, .memory_bytes, .base_bytes, .table_bytes, .points, .warm_points) | type]' status
plan=(plan --group bls12-381-g1 --log-size 12 --table-memory 0 --backend portable --threads 1)
lines '^(bases|layout|memory|gain) ' "${plan[@]}"
json '{layout, base_bytes, table_bytes, gain}' "${plan[@]}"

text bases add bn254-g1.raw --format raw --group bn254-g1 --name spare
json '{points_removed}' bases remove key
json '{points_removed}' bases remove spare
text bases remove g2
json "map($set)" bases list

if [[ -n ${BUCKETWORKS_VECTORS:-} ]]; then
  circuit=$BUCKETWORKS_VECTORS/groth16/multiplier2-bn254
  text bases add "$circuit/circuit.zkey" --format zkey --section b2 --name b2
  # A proof is random, but it is written only once it has been verified.
  for flag in --trusted --local; do
    rm -f proof.json public.json
    text prove "$circuit/circuit.zkey" "$circuit/witness.wtns" proof.json public.json "$flag"
    jq -c 'map_values(if type == "array" then length else . end)' proof.json
    jq -c . public.json
  done
  json '{public, proof: (.proof | keys)}' prove "$circuit/circuit.zkey" "$circuit/witness.wtns" proof.json public.json
  json "map($set)" bases list
fi
