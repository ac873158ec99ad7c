lacuna_add_sources(deploy calibration checkpoint_model classify dialect engine to_module trace
  voxelized_points)
lacuna_add_host_sources(models deploy/model.cpp deploy/preprocessing.cpp
  deploy/stored_preprocessing.cpp deploy/unlike_points.cpp runtime/dense_layout.cpp)
lacuna_add_sources(runtime balanced_run engine_core executor frame_pass layer_weights map_plan plan
  port_kernels profile quantize row_kernels streams)
