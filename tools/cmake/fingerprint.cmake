# Writes OUTPUT, a source file that holds a hash of the contents of SOURCES.

foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 fingerprint "${hashes}")
file(WRITE ${OUTPUT} "#include <string_view>

namespace kiln::runtime {
std::string_view generator_fingerprint() { return \"${fingerprint}\"; }
}
")
