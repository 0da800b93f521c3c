find_package(GTest 1.12 REQUIRED)
find_package(glog REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_library(KILN_RAPIDCHECK rapidcheck REQUIRED)
find_program(KILN_CLANG clang++-19)
find_program(KILN_OBJDUMP llvm-objdump-19)

# These run in both programs: on the real devices, and on the stand-ins.
add_library(kiln_device_layer_tests OBJECT runtime/device_layer_test.cc)
target_include_directories(kiln_device_layer_tests PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(kiln_device_layer_tests PUBLIC kiln_include GTest::gmock)
target_compile_options(kiln_device_layer_tests PRIVATE -O0)

# One program, since each would link LLVM again. It takes the library's objects, not the shared
# library, to reach what that hides.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/((stand_in|plugins|host|neighbours|sycl|package/glog|cpp_api_v[0-9]+)/[^/]+|device_layer_test\\.cc)$")
# Compiled with the rest, so that it is linted, but only a fuzzer calls it.
set_source_files_properties(fuzz/entry.cc PROPERTIES COMPILE_DEFINITIONS KILN_FUZZ_TARGET=npy)
add_executable(kiln_tests ${sources})
kiln_group_sources(kiln_tests 2)
target_link_libraries(kiln_tests PRIVATE
  kiln_lib kiln_runtime kiln_targets kiln_conformance kiln_benchmark kiln_device_layer_tests
  GTest::gmock glog::glog nlohmann_json::nlohmann_json ${KILN_RAPIDCHECK})
target_compile_definitions(kiln_tests PRIVATE
  KILN_SOURCE_DIR="${PROJECT_SOURCE_DIR}" KILN_PROGRAM="$<TARGET_FILE:kiln_program>"
  KILN_OBJDUMP="${KILN_OBJDUMP}")
set_source_files_properties(targets/hip/emulation_test.cc
  PROPERTIES COMPILE_DEFINITIONS KILN_CLANG="${KILN_CLANG}")
# Tests compile twice as fast like this, and their own speed does not matter.
target_compile_options(kiln_tests PRIVATE -O0)
# For runtime/cache_faults_test.cc.
target_link_options(kiln_tests PRIVATE
  LINKER:--wrap=access,--wrap=mkdir,--wrap=pwrite,--wrap=linkat,--wrap=rename)
add_dependencies(kiln_tests kiln_program)

include(GoogleTest)
gtest_discover_tests(kiln_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)

set(experts_arguments ${CMAKE_CURRENT_SOURCE_DIR}/data/torch_v2/saved)
foreach(example feed_forward attention experts offline softmax cuda_graph)
  if(TARGET kiln_example_${example})
    add_test(NAME Example.${example} COMMAND kiln_example_${example} ${${example}_arguments})
    set_tests_properties(Example.${example} PROPERTIES
      SKIP_RETURN_CODE 77 ENVIRONMENT KILN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/example-cache)
  endif()
endforeach()

add_subdirectory(compatibility)
add_subdirectory(host)
add_subdirectory(package)
add_subdirectory(bench/peers)
add_subdirectory(python)
add_subdirectory(stand_in)
add_subdirectory(plugins)
add_subdirectory(targets/sycl)
