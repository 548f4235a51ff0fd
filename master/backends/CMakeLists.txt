drover_library(drover_backends SOURCES agent_backend.cc tunnels.cc DEPENDS drover_common)
