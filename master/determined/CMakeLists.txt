drover_library(drover_determined
  SOURCES adapter.cc archives.cc checkpoints.cc cluster.cc commands.cc exchange.cc experiments.cc
          logs.cc models.cc people.cc roles.cc submissions.cc templates.cc training.cc trials.cc
          workspaces.cc
  DEPENDS drover_http_api ZLIB::ZLIB)
# It is long, and only reshapes JSON.
target_compile_options(drover_determined PRIVATE -O1)
