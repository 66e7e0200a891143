# shellcheck shell=bash
# Installs what the checks need, and reports those that cannot run. Scripts source this from the repository's root.

# skip WHAT WHY: says so and returns. With BUCKETWORKS_NO_SKIPS, it fails the script instead.
skip() {
  if [[ -n ${BUCKETWORKS_NO_SKIPS+set} ]]; then
    echo "error: BUCKETWORKS_NO_SKIPS forbids skipping $1: $2" >&2
    exit 1
  fi
  echo "skipped: $1: $2" >&2
}

# with_skip_summary COMMAND...: runs the command, and has the script end with a list of what it skipped,
# even if it fails. A test or a script reports a skip as a line "skipped: WHAT" on stderr.
with_skip_summary() {
  stderr_log=$(mktemp)
  trap list_skips EXIT
  { "$@" 2>&1 >&3 3>&- | tee "$stderr_log" >&2; } 3>&1
}

list_skips() {
  local skips
  skips=$(sed -n 's/^skipped: /  /p' "$stderr_log" | sort -u)
  rm "$stderr_log"
  if [[ -n $skips ]]; then
    printf '\nSKIPPED (%d), though they may be counted as passed above:\n%s\n' "$(wc -l <<<"$skips")" "$skips"
  else
    printf '\nNothing was skipped.\n'
  fi
}

# provide_debian PACKAGE [FILE OR COMMAND]: installs the package if that, or its namesake, is missing.
provide_debian() {
  local sign=${2:-$1} sudo=()
  if [[ $sign == /* && -e $sign ]] || command -v "$sign" >/dev/null; then
    return
  fi
  echo "Installing $1" >&2
  [[ $EUID == 0 ]] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" apt-get install -y -qq --no-install-recommends "$1"
}

# provide_nginx: unpacks Debian's nginx into target/nginx if the machine has none, and puts it on the PATH.
# Installing the package would start a web server on port 80.
provide_nginx() {
  local prefix=$PWD/target/nginx sudo=()
  PATH=$PATH:/usr/sbin:$prefix/usr/sbin
  command -v nginx >/dev/null && return
  echo "Unpacking nginx" >&2
  [[ $EUID == 0 ]] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  mkdir -p "$prefix"
  (cd "$prefix" && apt-get download -qq nginx && dpkg-deb --extract nginx_*.deb . && rm nginx_*.deb)
}

# provide_conda DIRECTORY PACKAGE...: makes target/DIRECTORY hold just these conda-forge packages.
# If that takes micromamba and there is none, the rest of the script is skipped.
provide_conda() {
  local prefix=$PWD/target/$1
  shift
  [[ -f $prefix/packages && $(<"$prefix/packages") == "$*" ]] && return
  if ! command -v micromamba >/dev/null; then
    skip "${0##*/}" "it needs micromamba to install $*"
    exit 0
  fi
  echo "Installing $*" >&2
  rm -rf "$prefix"
  micromamba create --yes --quiet --root-prefix "$PWD/target/mamba" --prefix "$prefix" \
    --override-channels --channel conda-forge "$@"
  echo "$*" >"$prefix/packages"
}
