find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(ZLIB REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(spdlog REQUIRED)
pkg_check_modules(crypt REQUIRED IMPORTED_TARGET libxcrypt)
pkg_check_modules(pq REQUIRED IMPORTED_TARGET libpq)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
find_program(PROTOC protoc REQUIRED)

find_package(LibArchive REQUIRED)
# Its shared library needs libxml2 and ICU, which every `drover` command would have to load, and from
# conda also LZO, which is under the GPL. The parts that Drover calls do not.
cmake_path(REPLACE_EXTENSION LibArchive_LIBRARY .a OUTPUT_VARIABLE archive_static)
set_target_properties(LibArchive::LibArchive PROPERTIES
  IMPORTED_LOCATION ${archive_static}
  INTERFACE_LINK_LIBRARIES "ZLIB::ZLIB;OpenSSL::Crypto"
  INTERFACE_LINK_OPTIONS LINKER:--gc-sections)
if(DROVER_CONDA_PREFIX)
  target_link_libraries(LibArchive::LibArchive INTERFACE ${DROVER_CONDA_PREFIX}/lib/libiconv.so)
endif()

# Only its headers are used, and not every system describes those to CMake.
find_path(BOOST_INCLUDE_DIR boost/beast.hpp REQUIRED)
add_library(Boost::headers INTERFACE IMPORTED)
target_include_directories(Boost::headers INTERFACE ${BOOST_INCLUDE_DIR})

# gRPC and what it stands on are some 50 libraries, and loading them would be most of the time that
# a `drover` command takes. So they are linked statically, where the system has them so.
pkg_check_modules(google REQUIRED grpc++ protobuf re2 absl_btree absl_flat_hash_map absl_statusor
                  absl_str_format absl_time)
pkg_check_modules(logging QUIET absl_log_initialize)
add_library(drover_google INTERFACE)
target_include_directories(drover_google SYSTEM INTERFACE ${google_INCLUDE_DIRS})
foreach(name grpc++_reflection ${google_STATIC_LIBRARIES} ${logging_LIBRARIES})
  if(name MATCHES "^(absl_|address_sorting|cares|gpr|grpc|protobuf|re2|upb|utf8)")
    find_library(library_${name} NAMES lib${name}.a ${name} HINTS ${google_LIBRARY_DIRS} REQUIRED)
    set(name ${library_${name}})
  endif()
  list(APPEND google_libraries ${name})
endforeach()
target_link_libraries(drover_google INTERFACE "$<LINK_GROUP:RESCAN,${google_libraries}>")

# For the master: it is faster on small objects, and gives memory back after a peak.
add_library(drover_allocator INTERFACE)
if(NOT DROVER_SANITIZE)
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(drover_allocator INTERFACE PkgConfig::jemalloc)
endif()
