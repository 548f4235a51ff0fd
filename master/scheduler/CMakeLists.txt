drover_library(drover_scheduler
  SOURCES claims.cc explain.cc fit.cc node_index.cc preemption.cc scheduler.cc
  DEPENDS absl::btree absl::flat_hash_map absl::inlined_vector absl::node_hash_map absl::strings)
