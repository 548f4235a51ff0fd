set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS requirements.sh)
file(READ requirements.sh script)
file(CONFIGURE OUTPUT requirements.inc CONTENT "R\"script(@script@)script\"" @ONLY)

drover_library(drover_environments OPTIMIZE 1 DEPENDS drover_runtime)
target_include_directories(drover_environments PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
