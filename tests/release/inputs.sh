#!/usr/bin/env bash
# inputs.sh BINARY: writes the points and scalars that the other scripts read, in the current directory.
# GROUP.raw holds 1, 2, 0, 3 and 7 times a point of the group. large.raw fills more than one chunk.
set -euo pipefail
bucketworks=$1

unhex() {
  tr -d '\n' | tr a-f A-F | basenc --base16 --decode
}

# multiples GROUP ENCODING POINT
multiples() {
  unhex <<<"$3" >point
  for factor in 1 2 0 3 7; do
    echo "$factor" >factor
    "$bucketworks" msm --local --backend portable --points point --group "$1" --format "$2" --scalars factor --scalar-format text
  done | unhex >"$1.raw"
}

multiples bn254-g1 evm "$(printf '%064x%064x' 1 2)"
multiples pallas raw "$(printf '00000000ed302d991bf94c09fc984622%030d4002%062d' 0 0)"
multiples bls12-381-g1 zcash-compressed \
  97f1d3a73197d7942695638c4fa9ac0fc3688c4f9774b905a14e3a3f171bac586c55e83ff97a1aeffb3af00adb22c6bb
multiples bls12-381-g2 zcash-compressed \
  93e02b6052719f607dacd3a088274f65596bd0d09920b61ab5da61bbdc7f5049334cf11213945d57e5ac7d055d042b7e024aa2b2f08f0a91260805272dc51051c6e47ad4fa403b02b4510b647ae3d1770bac0326a805bbefd48056c8c121bdb8

# 16,400 points, where a chunk has 16,384.
for _ in {1..3280}; do echo bn254-g1.raw; done | xargs cat >large.raw
printf '%s\n' 3 0x10 5 1 123456789012345678901234567890123456789012345678901234567890 >scalars.text
printf '%064x' 3 16 5 1 9 >scalars.hex
unhex <scalars.hex >scalars.be
printf '0x%s\n' "$(printf 'f%.0s' {1..64})" >unreduced.text
