drover_library(drover_auth SOURCES authenticator.cc DEPENDS drover_store)
