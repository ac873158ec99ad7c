lacuna_add_sources(nn activation_checkpoint blocks bound_graph convolutions data_parallel equal_ranks
  folded_convolution graph_module input_forms inverse module module_call module_settings networks
  norms optimizer_state optimizers saved_network schedules sequential state trace_module
  training_layers training_step update)
