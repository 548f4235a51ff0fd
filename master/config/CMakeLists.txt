drover_library(drover_master_config
  SOURCES master_config.cc master_schema.cc scheduling.cc
  DEPENDS drover_core drover_formats)
