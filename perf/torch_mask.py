"""Times PyTorch's operator that applies a 2:4 mask, for comparison with `mask/apply/8192`."""

import statistics

import torch

SIZE = 8192
CALLS = 20


def main() -> None:
    matrix = torch.randn(SIZE, SIZE, dtype=torch.float16, device="cuda")
    packed, _, _, _, mask = torch._sparse_semi_structured_tile(matrix, "", True)
    again, _ = torch._sparse_semi_structured_apply(matrix, mask)
    if not torch.equal(again, packed):
        raise SystemExit("the operator did not reproduce the packed matrix")
    samples = []
    for _ in range(11):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(CALLS):
            torch._sparse_semi_structured_apply(matrix, mask)
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) / CALLS)
    print(f"PyTorch {torch.__version__}: {statistics.median(samples):.4f} ms")


if __name__ == "__main__":
    main()
