# Apart, so that gRPC's headers and Beast's compile side by side.
drover_library(drover_http_passage SOURCES http_passage.cc DEPENDS drover_common Boost::headers)
drover_library(drover_http_server SOURCES http_server.cc DEPENDS drover_http_passage)
foreach(target drover_http_passage drover_http_server)
  # Asio 1.74 does not know that Clang has standard coroutines.
  target_compile_definitions(${target} PRIVATE BOOST_ASIO_HAS_CO_AWAIT BOOST_ASIO_HAS_STD_COROUTINE)
endforeach()
target_compile_options(drover_http_passage PRIVATE $<$<CONFIG:Release>:-O1>)

drover_library(drover_http_api
  SOURCES console.cc gateway.cc http_answers.cc http_routes.cc openapi.cc task_proxy.cc
  DEPENDS drover_http_server drover_service drover_web)

drover_library(drover_api
  SOURCES agent_link.cc channelz.cc connections.cc grpc_server.cc tracer.cc user_api.cc
  DEPENDS drover_rpc drover_service)
