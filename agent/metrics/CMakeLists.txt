drover_library(drover_agent_metrics OPTIMIZE 1 DEPENDS drover_runtime Boost::headers)
