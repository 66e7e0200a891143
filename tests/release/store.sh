#!/usr/bin/env bash
# store.sh BINARY STEP...: runs these steps on the cluster in BUCKETWORKS_SERVER, with the files of inputs.sh.
set -euo pipefail
bucketworks=$1

add() {
  "$bucketworks" bases add --format raw "$@" >/dev/null
}

# Five sets in six chunks: checked and trusted, and with two names, one or none.
fill() {
  add bn254-g1.raw --group bn254-g1 --name key
  add bn254-g1.raw --group bn254-g1 --name Key.v-2_
  add large.raw --group bn254-g1 --name large --trusted
  add bls12-381-g1.raw --group bls12-381-g1 --name checked
  add bls12-381-g2.raw --group bls12-381-g2 --name trusted --trusted
  add pallas.raw --group pallas
}

msm() {
  "$bucketworks" msm --scalars scalars.text --scalar-format text --bases "$@"
}

describe() {
  local sets bases
  sets=$("$bucketworks" bases list --json)
  jq -c 'sort_by(.id)[] | {id, group, count, subgroup_checked, names}' <<<"$sets"
  for bases in $(jq -r '[.[] | .id, .names[]] | sort[]' <<<"$sets"); do
    printf '%s: ' "$bases"
    msm "$bases"
  done
  # These terms lie in both chunks.
  msm large --offset 16382
}

# Only today's binary has these commands. They print nothing here, so that the two outputs can be compared.
verify() {
  local found pruned
  found=$("$bucketworks" bases verify --json | jq -c '[.sets, .chunks]')
  pruned=$("$bucketworks" bases prune --dry-run)
  if [[ $found != '[5,6]' || -n $pruned ]]; then
    echo "error: the store has $found sound sets and chunks instead of [5,6], or these would be pruned: $pruned" >&2
    exit 1
  fi
}

for step in "${@:2}"; do
  case $step in
    fill) fill ;;
    describe) describe ;;
    verify) verify ;;
    *) exit 2 ;;
  esac
done
