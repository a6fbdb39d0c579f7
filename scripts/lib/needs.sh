# shellcheck shell=bash
# What building, testing and measuring need. On Debian and its kin what is missing is installed; elsewhere it is named.
# shellcheck source=scripts/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

PATH=$PATH:/usr/sbin:${CARGO_HOME:-$HOME/.cargo}/bin
missing=()

has() {
  command -v "$1" >/dev/null
}

# need PACKAGE [CHECK...]: notes the Debian package unless the check passes. By default it looks for a program of that name.
need() {
  if [ $# = 1 ]; then has "$1"; else "${@:2}" >/dev/null 2>&1; fi || missing+=("$1")
}

has_java_17() {
  [ "$(javac -version 2>&1 | sed -n 's/^javac \([0-9]*\).*/\1/p')" -ge 17 ]
}

has_alertmanager() {
  has prometheus-alertmanager || has alertmanager
}

need_to_build() {
  if ! has cargo; then
    echo "Siding needs Rust 1.95 or later. Install it from https://rustup.rs and run this again." >&2
    exit 1
  fi
  need build-essential has c++
  need make
  need pkg-config
  need libssl-dev pkg-config --exists openssl
  need zlib1g-dev pkg-config --exists zlib
}

need_python() {
  need python3-venv python3 -c 'import ensurepip, sys; assert sys.version_info >= (3, 11)'
}

need_servers() {
  need default-jdk-headless has_java_17
  need maven has mvn
  need nginx
  need kcat
}

need_to_test() {
  need_to_build
  need_python
  need_servers
  need prometheus
  need prometheus-alertmanager has_alertmanager
  need chromium
  need chromium-driver has chromedriver
}

need_to_benchmark() {
  need_to_build
  need_python
  need_servers
  need libnginx-mod-http-echo test -e /usr/lib/nginx/modules/ngx_http_echo_module.so
  need time test -x /usr/bin/time
  need iproute2 has ss
}

# Runs as root. A policy-rc.d that exits 101 keeps packages from starting their services. They are also kept from
# starting at boot, since the tests start servers of their own.
apt_install() {
  set -e
  if [ ! -e /usr/sbin/policy-rc.d ]; then
    trap 'rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@"
  for package; do
    case $package in nginx | prometheus*) systemctl disable "$package" >/dev/null 2>&1 || true ;; esac
  done
}

install_missing() {
  [ ${#missing[@]} -gt 0 ] || return 0
  local as_root=(env)
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  if ! has apt-get || ! has "${as_root[0]}"; then
    echo "Install these, given by their Debian names, and run this again: ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" bash -c "$(declare -f apt_install); apt_install \"\$@\"" bash "${missing[@]}" >&2
  missing=()
}

make_venv() {
  python3 -m venv "$1"
  "$1/bin/pip" install -q --disable-pip-version-check -r "$root/scripts/lib/requirements.txt"
}

# Puts a Python with the pinned packages first on the PATH.
use_python() {
  local venv
  venv=$cache/python-$(fingerprint <"$root/scripts/lib/requirements.txt")
  once "$venv" make_venv
  export PATH=$venv/bin:$PATH
}

# Debian has no SeaweedFS.
make_seaweedfs() {
  local conda
  if ! conda=$(type -P micromamba mamba conda | sed -n 1p) && [ -z "$conda" ]; then
    echo "The bucket tests need SeaweedFS. Put its \`weed\` on the PATH, or install micromamba, and run this again." >&2
    exit 1
  fi
  rm -rf "$1/env"
  "$conda" create -q -y -p "$1/env" --override-channels -c conda-forge seaweedfs=4.18
}

use_seaweedfs() {
  has weed && return
  once "$cache/seaweedfs-4.18" make_seaweedfs
  export PATH=$cache/seaweedfs-4.18/env/bin:$PATH
}
