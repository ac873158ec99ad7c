lacuna_add_tests(nn activation_checkpoint folding inverse loss_scale module module_call
  networks optimizer saved_graph training_step)
