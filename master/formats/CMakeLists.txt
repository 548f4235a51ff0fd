drover_library(drover_formats
  SOURCES container.cc documents.cc experiment.cc experiment_schema.cc hyperparameters.cc
          job_spec.cc storage.cc
  DEPENDS drover_config)
