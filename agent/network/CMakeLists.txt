drover_library(drover_network
  SOURCES netlink.cc overlay.cc source_nat.cc
  DEPENDS drover_common PkgConfig::mnl)
