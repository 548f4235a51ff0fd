# Apart, so that gRPC's headers and Beast's compile side by side.
drover_library(drover_http_server SOURCES http_server.cc DEPENDS drover_common Boost::headers)
# Asio 1.74 does not know that Clang has standard coroutines.
target_compile_definitions(drover_http_server PRIVATE BOOST_ASIO_HAS_CO_AWAIT BOOST_ASIO_HAS_STD_COROUTINE)

drover_library(drover_http_api
  SOURCES gateway.cc http_answers.cc http_routes.cc openapi.cc
  DEPENDS drover_http_server drover_service)

drover_library(drover_api
  SOURCES agent_link.cc grpc_server.cc tracer.cc user_api.cc
  DEPENDS drover_rpc drover_service)
