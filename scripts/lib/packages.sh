# shellcheck shell=bash
# Installs system packages on Debian 12.

say() { printf 'lacuna: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

is_debian_12() {
  grep -qx 'ID=debian' /etc/os-release 2>/dev/null && grep -qx 'VERSION_ID="12"' /etc/os-release
}

is_installed() {
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# one_at_a_time COMMAND... waits until no other of these scripts is running such a command.
one_at_a_time() {
  local lock
  exec {lock}<"${BASH_SOURCE[0]}"
  flock "$lock"
  "$@"
  exec {lock}<&-
}

# install_packages PACKAGE... installs those that are missing.
install_packages() {
  one_at_a_time install_missing_packages "$@"
}

install_missing_packages() {
  local package missing=() as_root=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || say "some package lists could not be updated"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}
