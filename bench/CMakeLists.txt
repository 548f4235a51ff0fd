drover_program(drover-bench
  SOURCES events.cc fleet.cc main.cc placements.cc submissions.cc
  DEPENDS drover_allocator drover_cli)
