cmake_minimum_required(VERSION 3.25)
project(Kiln VERSION 0.2.0 DESCRIPTION "A JIT kernel backend for LLM decoding" LANGUAGES C CXX)

option(KILN_WITH_LLVM "Build the CPU compiler, which links LLVM 19" ON)
option(KILN_BUILD_TOOLS "Build the kiln program and the examples" ${PROJECT_IS_TOP_LEVEL})
option(KILN_BUILD_PYTHON "Build the Python module, which needs nanobind" OFF)
option(KILN_BUILD_TESTS "Build the tests" ${KILN_BUILD_TOOLS})
option(KILN_BUILD_FUZZERS "Build the fuzzers of the parsers, which need Clang" OFF)
option(KILN_INSTALL "Install Kiln's files" ${PROJECT_IS_TOP_LEVEL})
option(KILN_UNITY_BUILD "Compile the sources of a folder together, which is much quicker" ON)
option(KILN_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(KILN_SANITIZERS "" CACHE STRING "What to pass to -fsanitize, such as address,undefined")

include(GNUInstallDirs)
include(tools/cmake/settings.cmake)

add_subdirectory(include)
add_subdirectory(lib)
add_subdirectory(runtime)
add_subdirectory(targets)

add_library(kiln SHARED)
add_library(Kiln::kiln ALIAS kiln)
target_link_libraries(kiln PUBLIC kiln_include PRIVATE kiln_lib kiln_runtime kiln_targets)
# An exported LLVM symbol would clash with the LLVM inside a GPU vendor's compiler.
set(exports ${PROJECT_SOURCE_DIR}/tools/cmake/exports.map)
target_link_options(kiln PRIVATE
  LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions LINKER:--gc-sections)
# See runtime/os/exit.cc. For the same reasons, and for its threads, dlclose leaves the library in place.
target_link_options(kiln PRIVATE LINKER:--wrap=__cxa_atexit LINKER:-z,nodelete)
if(NOT KILN_SANITIZERS)  # Their runtimes are in the program.
  target_link_options(kiln PRIVATE LINKER:-z,defs)
endif()
set_target_properties(kiln PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})

if(KILN_BUILD_TOOLS)
  add_subdirectory(tools)
  add_subdirectory(docs/examples)
endif()
if(KILN_BUILD_PYTHON)
  add_subdirectory(tools/python)
endif()
if(KILN_INSTALL)
  include(tools/cmake/install.cmake)
endif()
if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
if(KILN_BUILD_FUZZERS)
  add_subdirectory(test/fuzz)
endif()
