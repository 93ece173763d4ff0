"""Edge detection and thinning: the strength and orientation of the contour at each pixel."""

import math

import cv2
import numpy as np

from mmwsl.ops.jit import compile_kernel

# Lengths are in pixels at the working resolution of Edge Boxes. The values were tuned for proposal
# recall on natural images.
GRADIENT_SIGMAS = (0.7, 2.0)  # Contours respond at both scales, fine texture only at the first.
LAB_WEIGHTS = (1, 3, 3)  # Chroma changes indicate object boundaries more reliably than shading.
LOCAL_WINDOW_SIZE = (19, 19)  # The window of the local mean gradient.
NOISE_LEVEL = 0.35  # About the gradient of a one-level step; it suppresses edges in flat images.
SATURATION_RATIO = 5.75  # The ratio of gradient to baseline at which the strength reaches 1.
ORIENTATION_SIGMA = 1.2  # The blur that is applied before orientations are estimated.


def detect_color_edges(image: np.ndarray) -> np.ndarray:
    """Compute an edge map from the contrast-normalized color gradient.

    The gradient is divided by a baseline: the average of its local and global means. Edges in
    texture, such as foliage or gravel, are thus weaker than an outline on a uniform background.

    Args:
        image: An (H, W, 3) uint8 RGB array.

    Returns:
        (H, W) float32 edge strengths in [0, 1].
    """
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab).astype(np.float32)
    fine, coarse = (_compute_gradient_magnitude(lab, sigma) for sigma in GRADIENT_SIGMAS)
    gradient = np.sqrt(fine * coarse)
    local_mean = cv2.blur(cv2.blur(gradient, LOCAL_WINDOW_SIZE), LOCAL_WINDOW_SIZE)
    baseline = (local_mean + gradient.mean()) / 2 + NOISE_LEVEL
    return np.clip((gradient / baseline - 1) / (SATURATION_RATIO - 1), 0, 1)


def _compute_gradient_magnitude(lab: np.ndarray, sigma: float) -> np.ndarray:
    blurred = cv2.GaussianBlur(lab, (0, 0), sigma)
    dx = cv2.Sobel(blurred, cv2.CV_32F, 1, 0, ksize=1)
    dy = cv2.Sobel(blurred, cv2.CV_32F, 0, 1, ksize=1)
    return np.sqrt(cv2.transform(dx * dx + dy * dy, np.square([LAB_WEIGHTS], dtype=np.float32)))


def thin_edges(strength: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Apply non-maximum suppression across contours, and estimate their orientation.

    Args:
        strength: An (H, W) edge map.
        threshold: Pixels of this strength or less are suppressed.

    Returns:
        Two (H, W) float32 maps: the strength, and the angle of the contour's normal in [0, pi],
        measured from the x axis toward the y axis. Both are 0 at suppressed pixels and on the
        image border.
    """
    strength = np.ascontiguousarray(strength, np.float32)
    blurred = cv2.GaussianBlur(strength, (0, 0), ORIENTATION_SIGMA)
    return _suppress_non_maxima(strength, blurred, threshold)


@compile_kernel()
def _suppress_non_maxima(
    strength: np.ndarray, blurred: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    thinned, normal_angles = np.zeros_like(strength), np.zeros_like(strength)
    for y in range(1, strength.shape[0] - 1):
        for x in range(1, strength.shape[1] - 1):
            value = strength[y, x]
            if value <= threshold:
                continue
            # The normal of a ridge is the Hessian's eigenvector with the most negative curvature.
            dxx = blurred[y, x - 1] + blurred[y, x + 1] - 2 * blurred[y, x]
            dyy = blurred[y - 1, x] + blurred[y + 1, x] - 2 * blurred[y, x]
            if dxx + dyy >= 0:
                continue  # On a ridge's convex flank, that eigenvector is parallel to the contour.
            diagonal = blurred[y - 1, x - 1] + blurred[y + 1, x + 1]
            antidiagonal = blurred[y + 1, x - 1] + blurred[y - 1, x + 1]
            # The unnormalized cosine and sine of twice the normal's angle.
            cos2, sin2 = dyy - dxx, (antidiagonal - diagonal) / 2
            if abs(cos2) >= abs(sin2):
                dx, dy = (1, 0) if cos2 > 0 else (0, 1)
            else:
                dx, dy = (1, 1) if sin2 > 0 else (-1, 1)
            if value > strength[y - dy, x - dx] and value >= strength[y + dy, x + dx]:
                thinned[y, x] = value
                normal_angles[y, x] = math.atan2(sin2, cos2) / 2 % math.pi
    return thinned, normal_angles
