# This folder is also a project of its own, which uses an installed Kiln:
#
#     cmake -S docs/examples -B examples -DCMAKE_PREFIX_PATH=<prefix> && cmake --build examples

cmake_minimum_required(VERSION 3.25)
project(KilnExamples LANGUAGES C CXX)

if(NOT TARGET Kiln::kiln)
  find_package(Kiln 0.2 REQUIRED)
endif()

foreach(source first.cc any_device.cc feed_forward.cc attention.cc experts.cc offline.cc softmax.cc
    from_c.c)
  cmake_path(GET source STEM name)
  add_executable(kiln_example_${name} ${source})
  target_link_libraries(kiln_example_${name} PRIVATE Kiln::kiln)
endforeach()

# Kiln needs no toolkit. This example does, because it plays a host that uses the CUDA runtime.
find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cudart_static)
  add_executable(kiln_example_cuda_graph cuda_graph.cc)
  target_link_libraries(kiln_example_cuda_graph PRIVATE Kiln::kiln CUDA::cudart_static)
endif()
