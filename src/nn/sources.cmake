lacuna_add_sources(nn blocks convolutions data_parallel equal_ranks inverse module module_settings
  networks norms optimizer_state optimizers schedules sequential state update)
