lacuna_add_tests(nn module networks optimizer)
