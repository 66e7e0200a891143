#!/bin/sh
# rustdoc, allowed to write JSON. Setting this variable for all of Cargo would make it rebuild dependencies.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@"
