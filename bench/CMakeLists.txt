drover_program(drover-bench SOURCES main.cc DEPENDS drover_cli)
