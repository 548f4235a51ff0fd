file(GLOB plugins CONFIGURE_DEPENDS *.cc)
drover_library(drover_plugins SOURCES ${plugins} DEPENDS drover_config)
target_compile_options(drover_plugins PRIVATE -O1)
