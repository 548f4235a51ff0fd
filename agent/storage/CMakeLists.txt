drover_library(drover_storage OPTIMIZE 1 DEPENDS Boost::headers drover_cloud)
