drover_library(drover_storage OPTIMIZE 1 DEPENDS drover_cloud)
