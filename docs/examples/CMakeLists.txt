add_executable(kiln_example_quick_start quick_start.cc)
target_link_libraries(kiln_example_quick_start PRIVATE Kiln::kiln)

# Kiln needs no toolkit. This example does, because it plays a host that uses the CUDA runtime.
find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cudart_static)
  add_executable(kiln_example_cuda_graph cuda_graph.cc)
  target_link_libraries(kiln_example_cuda_graph PRIVATE Kiln::kiln CUDA::cudart_static)
endif()
