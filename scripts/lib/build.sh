# shellcheck shell=bash
# What scripts/demo and scripts/test share: getting from a fresh clone to a build in build/.

# shellcheck source=scripts/lib/packages.sh
source scripts/lib/packages.sh
# shellcheck source=scripts/lib/debian_kokkos.sh
source scripts/lib/debian_kokkos.sh

explain_requirements() {
  cat >&2 <<'TEXT'
lacuna: only on Debian 12 are missing dependencies installed for you. Elsewhere, install:
  - a C++17 compiler with OpenMP, CMake 3.21 or later, and Ninja
  - Kokkos 3.4 or later, and export Kokkos_ROOT=<its prefix>; KokkosKernels there is optional
  - the development files of MPI, parallel HDF5, ONNX, protobuf, CLI11, nlohmann-json, libpng,
    liblzf, LASzip, OpenVDB, Boost, Catch2 (2 or 3) and Google Benchmark
  - for the tests, Python 3.10 or later with its headers and venv; some also need NumPy, onnx and
    pyopenvdb
On Ubuntu, all but Kokkos:
TEXT
  die "apt-get install ${build_packages[*]}"
}

build_packages=(g++ cmake ninja-build libonnx-dev libprotobuf-dev libcli11-dev catch2 libbenchmark-dev
  nlohmann-json3-dev libpng-dev liblzf-dev libopenmpi-dev openmpi-bin libhdf5-openmpi-dev gfortran
  python3-onnx python3-numpy libopenblas0-pthread libopenvdb-dev libboost-dev python3-openvdb)

laszip_home=$PWD/build/laszip

# Debian 12 has no LASzip, so it comes from conda-forge, without the C++ runtime that it would bring.
install_laszip() {
  local client
  [[ ${LACUNA_CMAKE_ARGS:-} != *LACUNA_ENABLE_LAZ=OFF* && -z ${LASzip_ROOT:-} ]] || return 0
  [[ ! -f $laszip_home/include/laszip/laszip_api.h && ! -d /usr/include/laszip ]] || return 0
  if client=$(type -P micromamba || type -P mamba || type -P conda); then
    say "installing LASzip in $laszip_home"
    "$client" create --yes --quiet --no-deps --prefix "$laszip_home" --override-channels \
      --channel conda-forge 'laszip>=3.4' >/dev/null && return 0
  fi
  say "LAZ files need LASzip. Install it, or micromamba to fetch it, and run this again"
}

install_dependencies() {
  if is_debian_12; then
    install_packages "${build_packages[@]}"
    [[ -n ${Kokkos_ROOT:-} ]] || build_debian_kokkos openmp -DKokkos_ENABLE_OPENMP=ON
  elif [[ -z ${Kokkos_ROOT:-} ]] || ! command -v cmake >/dev/null; then
    explain_requirements
  fi
  one_at_a_time install_laszip
}

python_home=$PWD/build/venv-python

# PyTorch and the rest of what the Python tests need. Once it is there, builds include the package.
install_python_tools() {
  local requirements=tests/python/requirements.txt python=python3
  [[ ${LACUNA_CMAKE_ARGS:-} != *LACUNA_BUILD_PYTHON=OFF* ]] || return 0
  ! cmp -s $requirements "$python_home/installed" || return 0
  if is_debian_12; then
    install_packages python3-venv python3-dev
    python=/usr/bin/python3
  fi
  say "installing PyTorch and spconv (4.6 GB) in $python_home"
  $python -m venv "$python_home"
  "$python_home/bin/pip" install --quiet --no-cache-dir --requirement $requirements
  cp $requirements "$python_home/installed"
}

configure() {
  if [[ -n ${Kokkos_ROOT:-} && -z $(find -L "$Kokkos_ROOT" -maxdepth 5 -name KokkosConfig.cmake) ]]; then
    die "Kokkos_ROOT is $Kokkos_ROOT, which holds no KokkosConfig.cmake"
  fi
  local python=()
  if [[ -f $python_home/installed ]]; then
    python=(-DLACUNA_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$python_home/bin/python")
  fi
  # CMake remembers the Kokkos and the HDF5 that it found, so a change needs a new cache.
  local settings="${Kokkos_ROOT:-} ${LACUNA_CMAKE_ARGS:-} ${build_packages[*]} ${python[*]}" more
  [[ ! -d $laszip_home/include ]] || settings+=" laszip"
  if [[ -f build/build.ninja && -f build/settings && $(<build/settings) == "$settings" ]]; then
    return 0
  fi
  rm -f build/CMakeCache.txt build/settings
  read -r -a more <<<"${LACUNA_CMAKE_ARGS:-}"
  cmake --preset release --log-level=WARNING "${python[@]}" "${more[@]}" >/dev/null || {
    is_debian_12 || explain_requirements
    die "CMake could not configure the build"
  }
  echo "$settings" >build/settings
}

# build TARGET...
build() {
  install_dependencies
  configure
  cmake --build --preset release --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}" \
    --target "$@"
  # Kokkos warns at every start unless this is set.
  export OMP_PROC_BIND=${OMP_PROC_BIND:-spread} OMP_PLACES=${OMP_PLACES:-threads}
}
