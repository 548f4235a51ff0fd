drover_program(drover OPTIMIZE 1 DEPENDS drover_cli CLI11::CLI11)
add_dependencies(drover drover-master drover-agent)
