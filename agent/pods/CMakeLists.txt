drover_library(drover_pods
  SOURCES pod_request.cc pod_runtime.cc probe.cc volumes.cc
  DEPENDS drover_network drover_runtime)
