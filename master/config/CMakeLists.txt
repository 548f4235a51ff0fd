drover_library(drover_master_config
  SOURCES kubernetes_schema.cc master_config.cc master_schema.cc networks.cc provider_schema.cc
          resources_schema.cc scheduling.cc security_schema.cc services_schema.cc
  DEPENDS drover_core drover_formats)
# Schemas are long and cold.
target_compile_options(drover_master_config PRIVATE -O0)
