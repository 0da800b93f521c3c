# A libFuzzer program for each parser. docs/contributing.md says how to run them.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "KILN_BUILD_FUZZERS needs Clang: add -DCMAKE_CXX_COMPILER=clang++-19")
endif()
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

# An archive, so that each program links only what it reaches.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lib/*.cc)
add_library(kiln_fuzzed STATIC EXCLUDE_FROM_ALL ${sources}
  ${PROJECT_SOURCE_DIR}/runtime/bundle/format.cc ${PROJECT_SOURCE_DIR}/runtime/cache/entry.cc
  checkpoint.cc descriptions.cc exercise.cc npy.cc)
kiln_group_sources(kiln_fuzzed 2)
target_include_directories(kiln_fuzzed PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(kiln_fuzzed PUBLIC kiln_include fmt::fmt PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(kiln_fuzzed PUBLIC KILN_FUZZING _GLIBCXX_ASSERTIONS)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(kiln_fuzzed PUBLIC ${sanitizers} -O1 -gline-tables-only)
target_link_options(kiln_fuzzed PUBLIC ${sanitizers})

add_custom_target(kiln_fuzzers)
foreach(target npy safetensors gguf checkpoint formula target tuning_table bundle)
  add_executable(kiln_fuzz_${target} entry.cc)
  target_compile_definitions(kiln_fuzz_${target} PRIVATE KILN_FUZZ_TARGET=${target})
  target_link_libraries(kiln_fuzz_${target} PRIVATE kiln_fuzzed)
  add_dependencies(kiln_fuzzers kiln_fuzz_${target})
endforeach()
