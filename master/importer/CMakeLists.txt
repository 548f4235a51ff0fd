drover_library(drover_importer OPTIMIZE 1 DEPENDS drover_admission)
