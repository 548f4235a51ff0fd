# Compiler settings, and the two functions that every folder declares its targets with.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# One batch per target parses the heavy headers once. 
option(CMAKE_UNITY_BUILD "Compile each target as one batch" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

find_program(CCACHE ccache)
if(CCACHE)
  # With relative paths, another checkout of the same sources hits the same cache entries.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${CMAKE_SOURCE_DIR}
                                  CCACHE_NOHASHDIR=1 ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()
add_link_options(LINKER:--as-needed)

add_library(drover_warnings INTERFACE)
target_include_directories(drover_warnings INTERFACE ${CMAKE_SOURCE_DIR})
target_compile_definitions(drover_warnings INTERFACE DROVER_VERSION="${PROJECT_VERSION}")
# Designated initializers leave fields at their defaults on purpose. GCC 12 reports overlapping
# copies inside std::string that do not exist (GCC bug 105329), and takes the copy of an
# absl::InlinedVector's spare room for a read. Later ones take any reference that a function
# returns for one into its temporary arguments.
target_compile_options(drover_warnings INTERFACE -Wall -Wextra -Wno-missing-field-initializers
                       $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized -Wno-dangling-reference>)

if(DROVER_SANITIZE)
  set(sanitized $<NOT:$<BOOL:$<TARGET_PROPERTY:DROVER_UNSANITIZED>>>)
  add_compile_options($<${sanitized}:-fsanitize=${DROVER_SANITIZE}> -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options($<${sanitized}:-fsanitize=${DROVER_SANITIZE}>)
endif()

if(DROVER_SANITIZE STREQUAL thread)
  # With it, protobuf's headers lay out a map differently from the library that is linked.
  add_compile_options(-U__SANITIZE_THREAD__)
endif()

# drover_library(NAME [SOURCES pattern...] [OPTIMIZE level] DEPENDS target...), and the same for a
# program. Without SOURCES, it has every .cc file of its folder. OPTIMIZE is for code that is on no
# hot path: a release build compiles it at level 1 in two thirds of the time, and at 0 in half.
function(drover_library name)
  drover_parse_target(${ARGN})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC drover_warnings ${ARG_DEPENDS})
  target_compile_options(${name} PRIVATE ${optimize})
endfunction()

function(drover_program name)
  drover_parse_target(${ARGN})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE drover_warnings ${ARG_DEPENDS})
  target_compile_options(${name} PRIVATE ${optimize})
endfunction()

macro(drover_parse_target)
  cmake_parse_arguments(ARG "" "OPTIMIZE" "SOURCES;DEPENDS" ${ARGN})
  set(optimize "")
  if(DEFINED ARG_OPTIMIZE)
    set(optimize $<$<CONFIG:Release>:-O${ARG_OPTIMIZE}>)
  endif()
  if(NOT ARG_SOURCES)
    set(ARG_SOURCES *.cc)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
endmacro()
