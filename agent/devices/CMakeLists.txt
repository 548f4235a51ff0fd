drover_library(drover_devices OPTIMIZE 1 DEPENDS drover_model ${CMAKE_DL_LIBS})
