drover_library(drover_storage
  SOURCES azure.cc checkpoints.cc google.cc multipart.cc object_store.cc s3.cc
  DEPENDS drover_http_client)
