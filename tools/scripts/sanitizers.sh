# The tests under sanitizers, each in a build of its own. Sourced by tools/dev.

readonly sanitizers=(asan tsan)

# usage: run_sharded PROGRAM FILTER
# Not through ctest, which would start the program for each test: that is slow under a sanitizer.
run_sharded() {
  local shard shards=() status=0
  [[ $("$1" --gtest_list_tests --gtest_filter="$2") ]] || die "no test of $1 matches $2"
  for ((shard = 0; shard < $(job_count); shard++)); do
    GTEST_TOTAL_SHARDS=$(job_count) GTEST_SHARD_INDEX=$shard "$1" --gtest_brief=1 --gtest_filter="$2" &
    shards+=($!)
  done
  for shard in "${shards[@]}"; do wait "$shard" || status=1; done
  return $status
}

build_sanitized() {
  install_packages libclang-rt-19-dev
  cmake --preset "$1"
  cmake --build --preset "$1" --parallel "$(job_count)"
}

# usage: test_asan [--full]
# Left out are the tests that measure memory or make LLVM leak it, and without --full, the slowest.
test_asan() {
  local program left_out='*Memory.*:Llvm.*'
  local slowest=(
    'Devices/Conformance.*/sim_*' 'Devices/GemmProperty.*/sim_l4' 'Devices/GemmProperty.AnyLegal*/sim_*'
    'Waves/HipSource*' 'Modelled/*' 'Levels/*' 'Covering/OpenClCase.*'
    'Compile/Architecture.*/'{cuda_sm_{75,80,89,100,120},hip_gfx{906,90a,942,1100,1201}}
  )
  (($# > 0)) || left_out+=$(printf ':%s' "${slowest[@]}")
  build_sanitized asan
  for program in kiln_tests kiln_host_tests kiln_stand_in_tests; do
    ASAN_OPTIONS=allocator_may_return_null=1 run_sharded "build-asan/bin/$program" "-$left_out"
  done
}

test_tsan() {
  build_sanitized tsan
  TSAN_OPTIONS=suppressions=test/host/tsan.supp run_sharded build-tsan/bin/kiln_host_tests 'Concurrency*'
}
