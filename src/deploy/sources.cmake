lacuna_add_sources(deploy calibration checkpoint_model engine engine_core frame_pass lanes
  layer_weights network port_kernels row_kernels trace)
lacuna_add_host_sources(models deploy/graph.cpp deploy/model.cpp deploy/plan.cpp deploy/shapes.cpp)
