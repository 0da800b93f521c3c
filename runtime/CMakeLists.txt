find_package(Threads REQUIRED)
find_path(KILN_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

kiln_add_folder(kiln_runtime)
target_include_directories(kiln_runtime SYSTEM PRIVATE ${KILN_XXHASH_INCLUDE_DIR})
target_link_libraries(kiln_runtime PUBLIC kiln_lib Threads::Threads ${CMAKE_DL_LIBS})
