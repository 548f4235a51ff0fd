find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js /usr/local/share/javascript/chart.js
          REQUIRED)

# The console's files are compiled in, as pairs of a name and a string literal.
file(GLOB_RECURSE files CONFIGURE_DEPENDS console/*.js console/*.css console/*.html console/*.svg)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files} ${CHART_JS})
file(READ ${CHART_JS} content)
set(entries "{\"chart.min.js\", R\"console(${content})console\"},\n")
foreach(path IN LISTS files)
  file(READ ${path} content)
  file(RELATIVE_PATH name ${CMAKE_CURRENT_SOURCE_DIR}/console ${path})
  string(APPEND entries "{\"${name}\", R\"console(${content})console\"},\n")
endforeach()
file(CONFIGURE OUTPUT console.inc CONTENT "@entries@" @ONLY)

drover_library(drover_web SOURCES files.cc)
target_include_directories(drover_web PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
string(MD5 digest "${entries}")
target_compile_definitions(drover_web PRIVATE CONSOLE_DIGEST="${digest}")
