find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

# Only Kiln's headers are linked here, so that each program chooses the Kiln that it runs.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_decoder STATIC ${sources})
kiln_group_sources(kiln_decoder 2)
set_target_properties(kiln_decoder PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(kiln_decoder PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(kiln_decoder PUBLIC kiln_include PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
