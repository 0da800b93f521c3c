find_package(glog 0.6 REQUIRED)

# Apart from the core library, since a second copy of glog in a host's process makes it exit.
add_library(kiln_glog STATIC sink.cc)
add_library(Kiln::glog ALIAS kiln_glog)
target_include_directories(kiln_glog PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(kiln_glog PUBLIC kiln glog::glog)
