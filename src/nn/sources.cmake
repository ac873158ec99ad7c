lacuna_add_sources(nn activation_checkpoint blocks convolutions data_parallel equal_ranks inverse
  module module_call module_settings networks norms optimizer_state optimizers schedules sequential
  state trace_module update)
