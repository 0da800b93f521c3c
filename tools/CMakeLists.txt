add_subdirectory(glog)
add_subdirectory(conformance)
add_subdirectory(decoder)
add_subdirectory(bench)
add_subdirectory(opencl)

find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS kiln/*.cc)
add_executable(kiln_program ${sources})
kiln_group_sources(kiln_program 3)
set_target_properties(kiln_program PROPERTIES OUTPUT_NAME kiln)
target_compile_definitions(kiln_program PRIVATE KILN_VERSION="${PROJECT_VERSION}")
# The shared library comes before the archive, so that the archive supplies only what it hides.
# CMake would move it behind any later library that depends on it.
target_link_libraries(kiln_program PRIVATE
  Kiln::glog kiln_benchmark kiln_conformance kiln_decoder kiln kiln_lib_archive
  CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
