find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
# Debian 12's default. Its 1.81 cannot be installed beside SciPy, which the examples need.
find_package(Boost 1.74 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(LibArchive REQUIRED)
find_package(ZLIB REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Protobuf REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)
pkg_check_modules(argon2 REQUIRED IMPORTED_TARGET libargon2)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(mnl REQUIRED IMPORTED_TARGET libmnl)
pkg_check_modules(pqxx REQUIRED IMPORTED_TARGET libpqxx)

# gRPC and what it stands on are some 50 libraries, and loading them would be most of the time that
# a `drover` command takes. So they are linked statically, where the system has them so.
pkg_check_modules(google REQUIRED grpc++ protobuf re2 absl_btree absl_flat_hash_map absl_statusor
                  absl_str_format absl_time)
add_library(drover_google INTERFACE)
target_include_directories(drover_google SYSTEM INTERFACE ${google_INCLUDE_DIRS})
foreach(name grpc++_reflection ${google_STATIC_LIBRARIES})
  if(name MATCHES "^(absl_|address_sorting|cares|gpr|grpc|protobuf|re2|upb)")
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
