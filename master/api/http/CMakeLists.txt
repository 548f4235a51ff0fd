# Beast is slow to compile, so its two files are targets of their own.
drover_library(drover_http_relay OPTIMIZE 1 SOURCES relay.cc DEPENDS drover_net Boost::headers)
drover_library(drover_http_server OPTIMIZE 1 SOURCES server.cc DEPENDS drover_http_relay)
foreach(target drover_http_relay drover_http_server)
  # Asio 1.74 does not know that Clang has standard coroutines.
  target_compile_definitions(${target} PRIVATE BOOST_ASIO_HAS_CO_AWAIT BOOST_ASIO_HAS_STD_COROUTINE)
endforeach()

drover_library(drover_http_api OPTIMIZE 1
  SOURCES console.cc gateway.cc openapi.cc responses.cc routes.cc task_proxy.cc
  DEPENDS drover_console drover_http_server drover_service)
