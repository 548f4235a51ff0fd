drover_library(drover_auth DEPENDS drover_master_config drover_store PkgConfig::crypt PkgConfig::sodium)
