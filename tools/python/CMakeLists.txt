# The native parts of the wheel. pyproject.toml turns this folder on.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS module/*.cc)
nanobind_add_module(kiln_python STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
kiln_group_sources(kiln_python 1)
target_include_directories(kiln_python PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(kiln_python SYSTEM PRIVATE ${KILN_DLPACK_INCLUDE_DIR})
target_compile_definitions(kiln_python PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln_python PRIVATE kiln_decoder Kiln::kiln)
set_target_properties(kiln_python PROPERTIES OUTPUT_NAME _core INSTALL_RPATH $ORIGIN/lib)
set_target_properties(kiln_program PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
set_target_properties(kiln PROPERTIES INSTALL_RPATH $ORIGIN)
# Only the older kind of search path also serves the dependencies of dependencies.
target_link_options(kiln PRIVATE -Wl,--disable-new-dtags)
target_link_options(kiln_program PRIVATE -Wl,--disable-new-dtags)
# A wheel holds no links, so the library's one file takes its soname.
set_target_properties(kiln PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})

add_custom_command(TARGET kiln_python POST_BUILD
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/make_stub.py $<TARGET_FILE:kiln_python> _core.pyi)

install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION kiln COMPONENT python)
install(TARGETS kiln_python DESTINATION kiln COMPONENT python)
install(TARGETS kiln LIBRARY DESTINATION kiln/lib COMPONENT python NAMELINK_SKIP)
install(TARGETS kiln_program DESTINATION kiln/bin COMPONENT python)

# The libraries that a machine may lack come along, each as a file with the name that is asked for.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES $<TARGET_FILE:kiln_program> RESOLVED_DEPENDENCIES_VAR needed
    PRE_EXCLUDE_REGEXES "^(ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc[+][+]|z)[.]so)")
  list(FILTER needed EXCLUDE REGEX "/libkiln[.]so")
  foreach(library ${needed})
    cmake_path(GET library FILENAME name)
    file(COPY_FILE ${library} ${CMAKE_INSTALL_PREFIX}/kiln/lib/${name})
  endforeach()
]] COMPONENT python)

# The licences of other projects' code in the wheel.
install(CODE "set(nanobind_DIR [[${nanobind_DIR}]])" COMPONENT python)
install(SCRIPT licences.cmake COMPONENT python)
