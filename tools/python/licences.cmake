# Installs in kiln/licenses the licence of each library that the wheel holds, from the packages of
# the machine that builds it.

set(folder ${CMAKE_INSTALL_PREFIX}/kiln/licenses)
file(MAKE_DIRECTORY ${folder})

# These are linked statically, or are headers.
set(packages llvm-19-dev libcli11-dev libdlpack-dev libfmt-dev libxxhash-dev nlohmann-json3-dev)

file(GLOB libraries RELATIVE ${CMAKE_INSTALL_PREFIX}/kiln/lib ${CMAKE_INSTALL_PREFIX}/kiln/lib/*)
list(FILTER libraries EXCLUDE REGEX "^libkiln")
foreach(library ${libraries})
  execute_process(COMMAND dpkg-query --search "*/${library}" OUTPUT_VARIABLE owners ERROR_QUIET)
  if(owners MATCHES "^([^:]+):")
    list(APPEND packages ${CMAKE_MATCH_1})
  else()
    message(WARNING "The wheel lacks the licence of ${library}, which is in no Debian package")
  endif()
endforeach()

foreach(package ${packages})
  if(NOT EXISTS /usr/share/doc/${package}/copyright)
    message(WARNING "The wheel lacks the licence of ${package}, which is not in /usr/share/doc")
    continue()
  endif()
  file(COPY_FILE /usr/share/doc/${package}/copyright ${folder}/${package}.txt)
  # Debian refers to the common licences instead of quoting them.
  file(READ ${folder}/${package}.txt text)
  string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" cited "${text}")
  foreach(licence ${cited})
    cmake_path(GET licence FILENAME name)
    if(EXISTS ${licence})
      file(COPY_FILE ${licence} ${folder}/${name}.txt)
    endif()
  endforeach()
endforeach()

# nanobind comes from its own wheel. Its hash map has a licence only at the top of each header.
cmake_path(SET site_packages NORMALIZE ${nanobind_DIR}/../..)
file(GLOB licences ${site_packages}nanobind-*.dist-info/licenses/LICENSE)
foreach(licence ${licences})
  file(COPY_FILE ${licence} ${folder}/nanobind.txt)
endforeach()
set(header ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h)
if(EXISTS ${header})
  file(READ ${header} text)
  string(FIND "${text}" "#ifndef" length)
  string(SUBSTRING "${text}" 0 ${length} text)
  file(WRITE ${folder}/robin_map.txt "${text}")
endif()
