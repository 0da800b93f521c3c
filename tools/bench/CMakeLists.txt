find_package(fmt 9 REQUIRED)
find_package(Threads REQUIRED)

# Only Kiln's headers are linked here, so that each program chooses the Kiln that it times.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_benchmark STATIC ${sources})
kiln_group_sources(kiln_benchmark 2)
target_include_directories(kiln_benchmark PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(kiln_benchmark PUBLIC kiln_include kiln_decoder
  PRIVATE kiln_conformance fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(import)
add_subdirectory(peers)
