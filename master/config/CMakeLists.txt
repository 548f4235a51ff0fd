drover_library(drover_master_config
  SOURCES master_config.cc master_schema.cc
  DEPENDS drover_formats)
