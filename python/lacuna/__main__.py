"""Converts the weights of a PyTorch checkpoint to safetensors, for import_weights in C++."""

import argparse
import sys

from ._native import Error


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lacuna", description=__doc__)
    parser.add_argument("command", choices=["convert-weights"])
    parser.add_argument("source", help="a .pth file")
    parser.add_argument("destination", help="the .safetensors file to write")
    parser.add_argument("--key", help="the entry that holds the state_dict, if several do")
    parser.add_argument("--prefix", default="", help="keep only these names, and drop the prefix")
    given = parser.parse_args()
    try:
        from .weights import convert_weights
    except ImportError as error:
        sys.exit(f"convert-weights needs PyTorch and safetensors: {error}")
    try:
        names = convert_weights(given.source, given.destination, key=given.key, prefix=given.prefix)
    except Error as error:
        sys.exit(str(error))
    print(f"wrote {len(names)} tensors to {given.destination}")


if __name__ == "__main__":
    main()
