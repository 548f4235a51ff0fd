"""The problem that every program here solves: points on the line y = 3x + 2."""

import numpy

SLOPE, OFFSET = 3.0, 2.0


def points(part, parts):
    """Each part sees only one value of x, so no part could find the line by itself."""
    x = numpy.full((8, 1), numpy.linspace(-1, 1, max(parts, 2))[part], "float32")
    return x, SLOPE * x + OFFSET


def announce(slope, offset, parts):
    print(f"{parts} parts found y = {float(slope):.2f}x + {float(offset):.2f}", flush=True)
