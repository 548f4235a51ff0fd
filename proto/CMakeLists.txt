find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(out ${CMAKE_CURRENT_BINARY_DIR})
set(names container job object experiment cluster access operations note interactive charts api agent)
list(TRANSFORM names PREPEND drover/v1/)
list(APPEND names otlp/trace tensorboard/event)
list(TRANSFORM names REPLACE "(.+)" "${CMAKE_CURRENT_SOURCE_DIR}/\\1.proto"
     OUTPUT_VARIABLE inputs)
list(TRANSFORM names REPLACE "(.+)" "${out}/\\1.pb.cc" OUTPUT_VARIABLE messages)
set(stubs ${out}/drover/v1/api.grpc.pb.cc ${out}/drover/v1/agent.grpc.pb.cc
          ${out}/otlp/trace.grpc.pb.cc)

list(TRANSFORM names REPLACE "(.+)" "${out}/\\1.pb.h" OUTPUT_VARIABLE headers)

add_custom_command(
  OUTPUT ${messages} ${headers} ${stubs}
  COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${out} --grpc_out=${out}
          --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${inputs}
  DEPENDS ${inputs}
  COMMENT "Generating code for drover.v1")

# Messages alone, for everything but the few files that touch gRPC.
add_library(drover_proto STATIC ${messages})
target_include_directories(drover_proto SYSTEM PUBLIC ${out})
target_link_libraries(drover_proto PUBLIC drover_google)
# Generated files define the same static names.
set_target_properties(drover_proto PROPERTIES UNITY_BUILD OFF)

add_library(drover_stubs STATIC ${stubs})
target_link_libraries(drover_stubs PUBLIC drover_proto)
