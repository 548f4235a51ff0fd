drover_library(drover_cli_output OPTIMIZE 1 DEPENDS drover_config)
