set(data ${PROJECT_SOURCE_DIR}/test/data)

# A program of each version of the C API, as a binary of its time and as source for today's header.
set(c_v1_input ${data}/weights/ordered_v1.safetensors)
set(c_v2_input ${data}/gguf/mixed.gguf)
foreach(version v1 v2)
  foreach(kind binary source)
    set(name c_${version}_${kind})
    add_executable(kiln_${name} ${data}/c_api_${version}/program.c)
    target_link_libraries(kiln_${name} PRIVATE kiln m)
    add_test(NAME Compatibility.${name}
      COMMAND kiln_${name} ${c_${version}_input} ${CMAKE_CURRENT_BINARY_DIR}/${name}.safetensors)
    set_tests_properties(Compatibility.${name} PROPERTIES
      ENVIRONMENT KILN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
  endforeach()
  target_include_directories(kiln_c_${version}_binary BEFORE PRIVATE ${data}/c_api_${version})
endforeach()

set(stand_ins $<TARGET_FILE:kiln_stand_in_cuda> $<TARGET_FILE:kiln_stand_in_hip>)

# The warnings are left out because the interfaces may gain fields, and a fixture cannot follow.
function(kiln_build_frozen target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${target} PRIVATE COMPILER="${CMAKE_CXX_COMPILER}")
  target_compile_options(${target} PRIVATE -O0 -Wno-missing-field-initializers)
endfunction()

# A program of version 1 of the C++ API.
add_executable(kiln_cpp_v1 ${data}/cpp_api_v1/program.cc)
kiln_build_frozen(kiln_cpp_v1)
target_link_libraries(kiln_cpp_v1 PRIVATE Kiln::glog Kiln::kiln ${CMAKE_DL_LIBS})
add_dependencies(kiln_cpp_v1 kiln_stand_in_cuda kiln_stand_in_hip)
add_test(NAME Compatibility.cpp_v1 COMMAND kiln_cpp_v1 cpu ${data})
add_test(NAME Compatibility.cpp_v1_gpus COMMAND kiln_cpp_v1 gpus ${stand_ins})
add_test(NAME Compatibility.cpp_v1_nvrtc COMMAND kiln_cpp_v1 nvrtc)
set_tests_properties(Compatibility.cpp_v1_nvrtc PROPERTIES SKIP_RETURN_CODE 77)

# One of version 2, which also runs the bundles of that version.
add_executable(kiln_cpp_v2 ${data}/cpp_api_v2/program.cc)
kiln_build_frozen(kiln_cpp_v2)
target_link_libraries(kiln_cpp_v2 PRIVATE Kiln::kiln)
add_test(NAME Compatibility.cpp_v2 COMMAND kiln_cpp_v2 api ${data})
add_test(NAME Compatibility.bundle_v2_x86 COMMAND kiln_cpp_v2 run cpu ${data}/bundles/x86_v2.bundle)
add_test(NAME Compatibility.bundle_v2_cuda COMMAND kiln_cpp_v2 run cuda:0 ${data}/bundles/sm_90_v2.bundle)
set_tests_properties(Compatibility.bundle_v2_x86 Compatibility.bundle_v2_cuda PROPERTIES SKIP_RETURN_CODE 77)

# A plugin of version 1, in the same two ways as the C program.
find_package(Threads REQUIRED)
foreach(kind binary source)
  add_library(kiln_plugin_v1_${kind} MODULE ${data}/plugin_v1/plugin.c)
  kiln_build_frozen(kiln_plugin_v1_${kind})
  target_link_libraries(kiln_plugin_v1_${kind} PRIVATE kiln_include Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(kiln_plugin_v1_${kind} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME Compatibility.plugin_v1_${kind}
    COMMAND kiln_cpp_v1 plugin $<TARGET_FILE:kiln_plugin_v1_${kind}>)
endforeach()
target_include_directories(kiln_plugin_v1_binary BEFORE PRIVATE ${data}/plugin_v1)

# For the Python program too.
add_library(kiln_idle_driver MODULE idle_driver.c)
target_link_libraries(kiln_idle_driver PRIVATE $<TARGET_FILE:kiln_stand_in_cuda>)
add_dependencies(kiln_idle_driver kiln_stand_in_cuda)
set_target_properties(kiln_idle_driver PROPERTIES
  C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Scripts for each version of the kiln program.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
set(environment
  PROGRAM=$<TARGET_FILE:kiln_program>
  PLUGIN_V1=$<TARGET_FILE:kiln_plugin_v1_binary>
  CUDA_STAND_IN=$<TARGET_FILE:kiln_stand_in_cuda>
  HIP_STAND_IN=$<TARGET_FILE:kiln_stand_in_hip>
  IDLE_DRIVER=$<TARGET_FILE:kiln_idle_driver>)
foreach(part weights run compiling environment measuring nvrtc)
  add_test(NAME Compatibility.command_line_v1_${part} COMMAND Python3::Interpreter -B -m unittest test_${part}
    WORKING_DIRECTORY ${data}/command_line_v1)
  set_tests_properties(Compatibility.command_line_v1_${part} PROPERTIES ENVIRONMENT "${environment}")
endforeach()
set_tests_properties(Compatibility.command_line_v1_nvrtc PROPERTIES SKIP_REGULAR_EXPRESSION "OK \\(skipped")
add_test(NAME Compatibility.command_line_v2 COMMAND Python3::Interpreter -B -m unittest test_additions
  WORKING_DIRECTORY ${data}/command_line_v2)
set_tests_properties(Compatibility.command_line_v2 PROPERTIES
  ENVIRONMENT "${environment};PYTHONPATH=${data}/command_line_v1")
