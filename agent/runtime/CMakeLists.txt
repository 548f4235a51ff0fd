drover_library(drover_runtime
  SOURCES attempt_folder.cc cgroups.cc device_filter.cc docker_client.cc docker_container.cc
          docker_pull.cc docker_request.cc docker_runtime.cc process_runtime.cc runtime.cc
  DEPENDS drover_http_client)
