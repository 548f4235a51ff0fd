drover_library(drover_pods OPTIMIZE 1 DEPENDS drover_runtime)
