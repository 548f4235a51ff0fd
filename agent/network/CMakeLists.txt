drover_library(drover_network OPTIMIZE 1 DEPENDS drover_model)
