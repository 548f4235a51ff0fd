drover_library(drover_devices
  SOURCES amd.cc discovery.cc nvidia.cc
  DEPENDS drover_common ${CMAKE_DL_LIBS})
