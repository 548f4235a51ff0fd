drover_library(drover_cli_text
  SOURCES context.cc json_output.cc table.cc
  DEPENDS drover_config)

drover_library(drover_local
  SOURCES local/daemon.cc local/layout.cc local/postgres.cc
  DEPENDS drover_devices drover_master_config)

drover_library(drover_cli
  SOURCES checkpoints.cc client.cc control.cc list.cc local/cluster.cc logs.cc run.cc show.cc
          submit.cc wait.cc
  DEPENDS drover_cli_text drover_local drover_rpc)

drover_program(drover SOURCES main.cc DEPENDS drover_cli CLI11::CLI11)
add_dependencies(drover drover-master drover-agent)
