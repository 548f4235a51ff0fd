cmake_minimum_required(VERSION 3.25)
project(drover VERSION 0.1.0 LANGUAGES CXX)

option(DROVER_TESTS "Build the tests and benchmarks" ON)
set(DROVER_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(master)
add_subdirectory(agent)
add_subdirectory(cli)
add_subdirectory(packaging)
if(DROVER_TESTS)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
