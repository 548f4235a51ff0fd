drover_library(drover_common
  SOURCES archive.cc digest.cc file.cc logging.cc object_key.cc placement.cc pod.cc process.cc
          quantity.cc reference.cc schedule.cc signals.cc text.cc time.cc
  DEPENDS drover_proto LibArchive::LibArchive nlohmann_json::nlohmann_json OpenSSL::Crypto
          spdlog::spdlog Threads::Threads)

drover_library(drover_config
  SOURCES config/diagnostics.cc config/schema.cc config/settings.cc config/yaml.cc
  DEPENDS drover_common yaml-cpp)
