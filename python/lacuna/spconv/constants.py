"""Settings that code may assign. Any other name that it assigns has no effect."""

import os

# Lets tensor cores keep only 10 mantissa bits of float32 operands.
SPCONV_ALLOW_TF32 = False
# The order of axes in the weights that load_state_dict gets: "KRSC", "RSKC" or "RSCK".
SAVED_WEIGHT_LAYOUT = os.environ.get("SPCONV_SAVED_WEIGHT_LAYOUT", "")

# These only describe the package.
ALL_WEIGHT_IS_KRSC = True
FILTER_HWIO = False
SPCONV_USE_DIRECT_TABLE = True
