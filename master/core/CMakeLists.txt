drover_library(drover_core
  SOURCES agents.cc attempts.cc availability.cc core.cc dependencies.cc experiments.cc explain.cc
          gang.cc jobs.cc launch.cc lifecycle.cc queues.cc quota.cc restore.cc shapes.cc standing.cc
          state.cc submit.cc terms.cc
  DEPENDS drover_common drover_scheduler drover_searcher)
