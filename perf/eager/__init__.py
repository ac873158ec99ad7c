"""Times the same PyTorch code on spconv and on lacuna.spconv, eagerly and by the wall clock."""
