file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
list(TRANSFORM parts REPLACE "^test_(.*)[.]py$" "\\1")
foreach(part ${parts})
  add_test(NAME Python.${part} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh test_${part}.py
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(Python.${part} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

# Programs and files of each release, in one process since PyTorch is slow to import.
add_test(NAME Python.compatibility
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh python_api_v1 torch_v1 python_api_v2 torch_v2
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/test/data)
set_tests_properties(Python.compatibility PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
  "PLUGIN_V1=$<TARGET_FILE:kiln_plugin_v1_binary>;IDLE_DRIVER=$<TARGET_FILE:kiln_idle_driver>")
