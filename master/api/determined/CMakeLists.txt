drover_library(drover_determined OPTIMIZE 1 DEPENDS drover_http_api ZLIB::ZLIB)
