drover_library(drover_plugins OPTIMIZE 1 DEPENDS drover_config)
