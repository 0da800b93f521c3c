foreach(part find_package pkg_config glog exports cpack add_subdirectory readme)
  add_test(NAME Package.${part} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package_test.sh ${part}
    ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
endforeach()
# It builds Kiln again, so it starts first.
set_tests_properties(Package.add_subdirectory PROPERTIES COST 100)
# Installing writes a manifest in the build folder.
set_tests_properties(Package.find_package Package.pkg_config Package.glog Package.exports
  Package.cpack PROPERTIES RESOURCE_LOCK install)

# Never built here. It is listed so that it is linted.
add_library(kiln_glog_host OBJECT EXCLUDE_FROM_ALL glog/host.cc)
target_link_libraries(kiln_glog_host PRIVATE Kiln::glog)
