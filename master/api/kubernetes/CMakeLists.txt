drover_library(drover_kubernetes_wire OPTIMIZE 1 SOURCES wire/*.cc DEPENDS drover_config ZLIB::ZLIB)
drover_library(drover_kubernetes_api OPTIMIZE 1 DEPENDS drover_http_api drover_kubernetes_wire)
