drover_library(drover_core
  SOURCES agents.cc attempts.cc core.cc experiments.cc explain.cc gang.cc jobs.cc launch.cc
          lifecycle.cc restore.cc state.cc submit.cc
  DEPENDS drover_common drover_scheduler drover_searcher)
