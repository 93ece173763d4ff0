"""Tests of texture quantization."""

import numpy as np

from mmwsl.proposals.grouping.histograms import quantize_texture


def test_quantize_texture_separates_orientations_and_magnitudes():
    y, x = np.mgrid[-1:2, -1:2]
    slopes = [(a * i, b * j) for i, j in ((2, 1), (1, 2)) for a in (1, -1) for b in (1, -1)]
    ramps = [128 + gain * (dx * x + dy * y) for dx, dy in slopes for gain in (1, 3, 9)]
    bins = [quantize_texture(np.dstack([ramp] * 3).astype(np.uint8))[1, 1, 0] for ramp in ramps]
    assert len(set(bins)) == 24
