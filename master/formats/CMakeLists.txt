file(GLOB kinds CONFIGURE_DEPENDS kubernetes/*.cc)

drover_library(drover_job_spec SOURCES job_spec.cc pod_spec.cc DEPENDS drover_config)
drover_library(drover_kubernetes_formats SOURCES ${kinds} DEPENDS drover_job_spec drover_plugins)
# Schemas are long and cold, and optimising them would double the time to build.
target_compile_options(drover_kubernetes_formats PRIVATE -O0)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS harness.sh)
file(READ harness.sh script)
file(CONFIGURE OUTPUT harness.inc CONTENT "R\"sh(@script@)sh\"" @ONLY)

drover_library(drover_formats
  SOURCES container.cc documents.cc experiment.cc experiment_schema.cc harness.cc
          hyperparameters.cc storage.cc
  DEPENDS drover_kubernetes_formats)
target_include_directories(drover_formats PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
