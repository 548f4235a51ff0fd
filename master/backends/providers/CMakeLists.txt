drover_library(drover_providers OPTIMIZE 0 DEPENDS Boost::headers drover_auth drover_cloud drover_engine)
