# Two targets, so that gRPC's headers and Beast's compile side by side.
drover_library(drover_http_server SOURCES http_server.cc DEPENDS drover_common Boost::headers)

drover_library(drover_api
  SOURCES agent_link.cc grpc_server.cc http_routes.cc user_api.cc
  DEPENDS drover_http_server drover_rpc drover_service ${GRPC_REFLECTION})
