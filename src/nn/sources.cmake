lacuna_add_sources(nn blocks convolutions data_parallel module networks norms optimizers schedules
  sequential state update)
