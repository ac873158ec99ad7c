lacuna_add_sources(capi arrays builder inference_calls inputs model model_calls network
  point_calls trainer training_calls)
lacuna_add_host_sources(capi_boundary capi/handles.cpp capi/status.cpp)
