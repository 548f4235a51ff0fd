drover_library(drover_searcher
  SOURCES brackets.cc retention.cc searcher.cc space.cc
  DEPENDS drover_common)
