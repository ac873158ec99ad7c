"""Checks with laspy that a labelled LAS or LAZ file differs from its source only in its classes.

pip install 'laspy[lazrs]'
python3 perf/survey/check.py 5000000.las 5000000.labelled.laz
"""

import sys
from collections.abc import Iterator

import laspy
import numpy as np

HEADER = (
    "version point_count file_source_id uuid system_identifier generating_software creation_date "
    "scales offsets mins maxs number_of_points_by_return extra_header_bytes extra_vlr_bytes"
)


def records(header: laspy.LasHeader) -> list[list[tuple[str, int, str, bytes]]]:
    """But for those that say how the points are compressed."""
    return [
        [
            (record.user_id, record.record_id, record.description, record.record_data_bytes())
            for record in some or []
            if record.user_id not in ("laszip encoded", "copc")
        ]
        for some in (header.vlrs, header.evlrs)
    ]


def differences(source: str, result: str) -> Iterator[str]:
    """Yields the name of whatever differs, and prints how many classes are the same."""
    with laspy.open(source) as old, laspy.open(result) as new:
        for name in HEADER.split():
            if not np.array_equal(getattr(old.header, name), getattr(new.header, name)):
                yield name
        if old.header.global_encoding.value != new.header.global_encoding.value:
            yield "global_encoding"
        if records(old.header) != records(new.header):
            yield "records"
        seen = same = 0
        for before, after in zip(old.chunk_iterator(10**6), new.chunk_iterator(10**6)):
            seen += len(after)
            same += np.count_nonzero(np.equal(before.classification, after.classification))
            after.classification = np.array(before.classification)
            if before.array.tobytes() != after.array.tobytes():
                yield f"points before {seen}"
        if seen != old.header.point_count:
            yield "the number of points"
        print(f"{seen} points, of which {100 * same / max(seen, 1):.2f}% kept their class")


if __name__ == "__main__":
    found = list(differences(*sys.argv[1:]))
    print(f"These differ: {', '.join(found)}" if found else "All else is unchanged")
    sys.exit(1 if found else 0)
