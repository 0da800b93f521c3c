#!/usr/bin/env bash
# Uses Kiln from outside its checkout, in one of the ways that a host can.
# usage: package_test.sh PART SOURCE_FOLDER BUILD_FOLDER
set -euo pipefail
part=$1 source=$2 build=$3

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export KILN_CACHE_DIR=$work/cache
prefix="$work/a prefix"
targets=(all)

expect_output() {
  local pattern=$1 output
  shift
  output=$("$@")
  grep -qE -- "$pattern" <<<"$output" || { echo "'$*' printed '$output', not '$pattern'" && exit 1; }
}

# An installation must survive being moved.
install_kiln() {
  cmake --install "$build" --prefix first-place >/dev/null
  mv first-place "$prefix"
}

build_project() {
  cmake -S "$1" -B out -G Ninja "-DCMAKE_PREFIX_PATH=$prefix" "${@:2}"
  cmake --build out --target "${targets[@]}"
}

check_find_package() {
  install_kiln
  cp -r "$source/docs/examples" examples
  targets=(kiln_example_{first,from_c,any_device,softmax})
  build_project examples
  expect_output '^1792$' out/kiln_example_first
  expect_output '^1792$' out/kiln_example_from_c
  expect_output 'expected' out/kiln_example_any_device
  expect_output 'compiled' out/kiln_example_softmax cpu
  expect_output 'disk cache' out/kiln_example_softmax cpu
  expect_output 'interpreted' out/kiln_example_softmax sim:h100
  expect_output 'interpreted' out/kiln_example_softmax sim:mi300x
  expect_output '^cpu ' "$prefix/bin/kiln" devices
  expect_output 'miss' "$prefix/bin/kiln" compile activation --act relu --cols 8 --target x86
  mv "$prefix" elsewhere
  expect_output 'hit' elsewhere/bin/kiln compile activation --act relu --cols 8 --target x86
}

check_pkg_config() {
  prefix=$work/prefix
  install_kiln
  local folder flags
  folder=$(dirname "$(find "$prefix" -name kiln.pc)")
  read -ra flags < <(PKG_CONFIG_PATH=$folder pkg-config --cflags --libs kiln)
  cc -std=c99 -Wall -Wextra -Wpedantic -Werror "$source/docs/examples/from_c.c" "${flags[@]}" -o from_c
  LD_LIBRARY_PATH=$folder/.. expect_output '^1792$' ./from_c
}

check_glog() {
  install_kiln
  build_project "$source/test/package/glog"
  expect_output 'cache miss' out/host
}

check_exports() {
  install_kiln
  local library declared exported
  library=$(find "$prefix" -name libkiln.so)
  expect_output 'SONAME.*\[libkiln\.so\.0\]' readelf --dynamic "$library"
  expect_output 'NODELETE' readelf --dynamic "$library"
  if readelf --dynamic "$library" | grep -iE 'NEEDED.*(glog|gflags|llvm|cuda|hip)'; then
    echo "the library needs the above, of which a host may have another copy" && exit 1
  fi
  nm --dynamic --defined-only --demangle --format=just-symbols "$library" >symbols
  grep -q '^kiln::OpKernel::launch' symbols
  if grep -vE '^(kiln_|kiln::|(typeinfo|typeinfo name|vtable) for kiln::Error$)' symbols ||
    grep -E '^kiln::(ops|io|codegen|runtime|tuning|cuda|hip|cpu|sim|ir::Builder)::' symbols; then
    echo "the library exports the symbols above, which are no part of its API" && exit 1
  fi
  declared=$(grep -A1 '^KILN_API' "$prefix/include/kiln/c_api.h" | grep -oE '^KILN_API [^(]*\(' | grep -oE 'kiln_\w+' | sort)
  exported=$(grep '^kiln_' symbols | sort)
  diff <(echo "$declared") <(echo "$exported")
}

check_cpack() {
  cpack --config "$build/CPackConfig.cmake" -B packages
  tar --extract --file packages/kiln-*.tar.gz
  expect_output '^cpu ' kiln-*/bin/kiln devices
  expect_output 'KilnConfig.cmake' find kiln-* -name 'Kiln*.cmake'
}

check_add_subdirectory() {
  local flags
  mapfile -t flags < <(cmake -N -LA "$build" | sed -nE 's/^(CMAKE_CXX_COMPILER|KILN_WARNINGS_AS_ERRORS):/-D&/p')
  build_project "$source/test/package/subdirectory" "-DKILN_SOURCE=$source" "${flags[@]}"
  expect_output '^1792$' out/host
  # The host gets the library alone, and installs none of it unasked.
  cmake --install out --prefix host-prefix
  [[ ! -e out/kiln/bin/kiln && ! -e host-prefix ]]
}

check_readme() {
  awk '/^```cpp$/ { inside = 1; next } inside && /^```$/ { exit } inside' "$source/README.md" >example
  diff example "$source/docs/examples/first.cc"
  (($(wc -l <example) <= 15))
}

"check_$part"
