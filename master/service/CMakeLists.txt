drover_library(drover_service
  SOURCES admission.cc agent_service.cc checkpoint_collector.cc controls.cc documents.cc engine.cc
          hub.cc ingest.cc intake.cc logs.cc objects.cc queries.cc sharing.cc submissions.cc watch.cc
  DEPENDS drover_auth drover_backends drover_core drover_master_config drover_store)
