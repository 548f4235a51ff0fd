drover_program(drover-master OPTIMIZE 1
  DEPENDS drover_allocator drover_determined drover_grpc_api drover_importer drover_kubernetes_api drover_kubernetes
          drover_providers)
