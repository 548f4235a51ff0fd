drover_library(drover_auth
  SOURCES authenticator.cc ssh_key.cc vault.cc
  DEPENDS drover_job_spec drover_store)
