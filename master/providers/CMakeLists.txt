drover_library(drover_scaling SOURCES policy.cc DEPENDS drover_common)

drover_library(drover_providers
  SOURCES boot.cc command.cc compute_engine.cc ec2.cc provisioner.cc provisioners.cc
  DEPENDS Boost::headers drover_scaling drover_service)
# It waits for clouds, and optimising it would only slow the build.
target_compile_options(drover_providers PRIVATE -O0)
