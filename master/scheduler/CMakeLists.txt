drover_library(drover_scheduler
  SOURCES claims.cc entitlement.cc explain.cc fit.cc growth.cc holds.cc line.cc match.cc node_index.cc packer.cc pass.cc
          preemption.cc reservation.cc resources.cc room.cc scheduler.cc selector.cc shares.cc state.cc
  DEPENDS drover_common)
