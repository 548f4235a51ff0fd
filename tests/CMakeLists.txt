find_package(Catch2 REQUIRED)
if(DROVER_SANITIZE STREQUAL thread)
  add_subdirectory(races)
endif()

drover_library(drover_test_support
  SOURCES support/memory_store.cc support/specs.cc
  DEPENDS drover_core drover_formats Catch2::Catch2WithMain)

drover_library(drover_fuzz_targets
  SOURCES fuzz/targets.cc
  DEPENDS drover_attempts drover_cli drover_determined drover_kubernetes_wire drover_master_config
    drover_store)
target_compile_options(drover_fuzz_targets PRIVATE -O0)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/inputs ${CMAKE_BINARY_DIR}/fuzz-inputs SYMBOLIC)
if(DROVER_SANITIZE MATCHES fuzzer)
  drover_program(drover-fuzz SOURCES fuzz/entry.cc DEPENDS drover_fuzz_targets)
  target_link_options(drover-fuzz PRIVATE -fsanitize=fuzzer)
endif()

drover_library(drover_test_master
  SOURCES support/postgres.cc support/test_master.cc
  DEPENDS drover_determined drover_kubernetes_api drover_kubernetes drover_local)

# tests/unit mirrors the source tree, and each case has its folder as its tag.
file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS unit/*.cc)
drover_program(drover-unit-tests
  SOURCES ${unit_tests}
  DEPENDS drover_cli drover_fuzz_targets drover_grpc_api drover_providers drover_test_master drover_test_support)
set_target_properties(drover-unit-tests PROPERTIES UNITY_BUILD_BATCH_SIZE 15)

drover_program(drover-scheduler-tests SOURCES scheduler/*.cc DEPENDS drover_test_support)

drover_program(drover-simulation
  SOURCES simulation/*.cc
  DEPENDS drover_test_support)

# Optimising assertions costs far more time than it saves.
target_compile_options(drover_test_master PRIVATE -O0)
target_compile_options(drover_test_support PRIVATE -O0)
target_compile_options(drover-unit-tests PRIVATE -O0)
target_compile_options(drover-scheduler-tests PRIVATE -O1)
target_compile_options(drover-simulation PRIVATE -O1)

# Stands in for the NVIDIA driver's library.
add_library(drover_fake_nvml SHARED support/fake_nvml.cc)
target_link_libraries(drover_fake_nvml PRIVATE drover_warnings)
set_target_properties(drover_fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/fake-nvml DROVER_UNSANITIZED ON)

add_library(drover_shifted_clock SHARED support/shifted_clock.cc)
target_link_libraries(drover_shifted_clock PRIVATE drover_warnings)
set_target_properties(drover_shifted_clock PROPERTIES OUTPUT_NAME shifted-clock
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR} DROVER_UNSANITIZED ON)

# Python stubs, so that the end-to-end tests use the API as another language's client would.
find_program(GRPC_PYTHON_PLUGIN grpc_python_plugin REQUIRED)
file(GLOB_RECURSE protos CONFIGURE_DEPENDS ${CMAKE_SOURCE_DIR}/proto/*.proto)
set(stubs ${CMAKE_BINARY_DIR}/python)
add_custom_command(
  OUTPUT ${stubs}/drover/v1/api_pb2.py
  COMMAND ${CMAKE_COMMAND} -E make_directory ${stubs}
  COMMAND ${PROTOC} -I ${CMAKE_SOURCE_DIR}/proto --python_out=${stubs} --grpc_out=${stubs}
          --plugin=protoc-gen-grpc=${GRPC_PYTHON_PLUGIN} ${protos}
  DEPENDS ${protos})
add_custom_target(drover_python_stubs ALL DEPENDS ${stubs}/drover/v1/api_pb2.py)
