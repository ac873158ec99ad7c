# shellcheck shell=bash
# Debian's binary Kokkos has no threads, so this builds Kokkos and KokkosKernels from the
# distribution's source package of Trilinos. Needs packages.sh, and the project root as the
# current directory.

kokkos_home=$PWD/build/kokkos
# With package lists of its own, these let apt-get download as any user.
private_apt_options=(-o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=
  -o "APT::Sandbox::User=$(id -un)" -o Acquire::Retries=3)

# Source lists of our own, made from the system's, so that nothing under /etc changes.
write_source_lists() {
  local list
  for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
    if [[ -f $list ]] && grep -q bookworm "$list"; then
      sed -E -e '/^deb-src/d' -e 's/^deb[[:space:]]/deb-src /' -e 's/^Types:.*/Types: deb-src/' \
        "$list" >"$1/$(basename "$list")"
    fi
  done
}

download_kokkos_source() {
  [[ ! -d $kokkos_home/source ]] || return 0
  say "downloading Debian's Trilinos source (166 MB) for its Kokkos"
  local work=$kokkos_home/download
  rm -rf "$work"
  mkdir -p "$work"/{parts,lists/partial,source}
  write_source_lists "$work/parts"
  local apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$work/parts"
    -o "Dir::State::Lists=$work/lists" "${private_apt_options[@]}")
  "${apt[@]}" update || say "some source lists could not be read"
  (cd "$work" && "${apt[@]}" source --download-only --tar-only trilinos) ||
    die "the download failed; try again, or set Kokkos_ROOT to a Kokkos of your own"
  tar -xf "$work"/trilinos_*.orig.tar.* -C "$work/source" --strip-components=2 --wildcards \
    '*/packages/kokkos/*' '*/packages/kokkos-kernels/*'
  mv "$work/source" "$kokkos_home/source"
  rm -rf "$work"
}

# install_from_source PACKAGE PREFIX CMAKE_OPTION...
install_from_source() {
  local package=$1 prefix=$2 log=$2.log
  shift 2
  rm -rf "$prefix.work"
  if ! {
    cmake -S "$kokkos_home/source/$package" -B "$prefix.work" -G Ninja -DCMAKE_BUILD_TYPE=Release \
      -DCMAKE_CXX_STANDARD=17 -DCMAKE_POSITION_INDEPENDENT_CODE=ON \
      -DCMAKE_INSTALL_PREFIX="$prefix" "$@" && cmake --build "$prefix.work" --target install
  } >"$log" 2>&1; then
    tail -n 30 "$log" >&2
    die "building $package failed; the whole log is $log"
  fi
  rm -rf "$prefix.work" "$log"
}

# build_debian_kokkos NAME KOKKOS_OPTION... installs both libraries in build/kokkos/NAME, once.
build_debian_kokkos() {
  local prefix=$kokkos_home/$1
  shift
  [[ ! -f $prefix/complete ]] || return 0
  one_at_a_time download_kokkos_source
  say "building Kokkos and KokkosKernels in $prefix"
  install_from_source kokkos "$prefix" -DKokkos_ENABLE_SERIAL=ON "$@"
  install_from_source kokkos-kernels "$prefix" -DKokkos_ROOT="$prefix" \
    -DKokkosKernels_ADD_DEFAULT_ETI=OFF
  touch "$prefix/complete"
}
