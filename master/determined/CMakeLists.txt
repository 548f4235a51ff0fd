drover_library(drover_determined
  SOURCES adapter.cc archives.cc checkpoints.cc cluster.cc commands.cc exchange.cc experiments.cc
          logs.cc models.cc people.cc proxy.cc roles.cc submissions.cc tasks.cc templates.cc
          training.cc trials.cc unmanaged.cc workspaces.cc
  DEPENDS drover_http_api ZLIB::ZLIB)
# It is long, and only reshapes JSON.
target_compile_options(drover_determined PRIVATE $<$<CONFIG:Release>:-O1>)
