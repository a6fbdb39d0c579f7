# shellcheck shell=bash
# What every script needs: where the project is, and a cache for what is fetched or built once.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/siding
export root cache

# Prints the comment at the top of the calling script, and fails.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
  exit 2
}

# A short name for what is on stdin, so that a change to it gets a new cache entry.
fingerprint() {
  cksum | cut -d' ' -f1
}

# once DIR COMMAND...: runs `COMMAND... DIR` unless it has already succeeded. Tests call this from many threads at once.
once() {
  local dir=$1
  [ ! -e "$dir/.complete" ] || return 0
  mkdir -p "$cache"
  (
    if command -v flock >/dev/null; then flock 9; fi
    [ ! -e "$dir/.complete" ] || exit 0
    mkdir -p "$dir"
    "${@:2}" "$dir" >&2 9>&-
    touch "$dir/.complete"
  ) 9>"$dir.lock"
}

# fetch_jars POM DIR
fetch_jars() {
  mvn -q -B -f "$1" dependency:copy-dependencies -DoutputDirectory="$2"
}
