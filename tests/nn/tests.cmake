lacuna_add_tests(nn folding inverse loss_scale module networks optimizer)
