"""A binary tree of regions, built from superpixels by greedy agglomerative merging.

Shapes: S superpixels, E pairs of adjacent superpixels, N = 2S - 1 nodes. Nodes 0 to S - 1 are the
superpixels, merge i creates node S + i, and the last node is the whole image.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from mmwsl.ops.jit import compile_kernel
from mmwsl.proposals.grouping.region_graph import RegionGraph


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The merge tree of one image's superpixels.

    Attributes:
        children: (S - 1, 2) the two nodes of each merge, lower index first.
        costs: (S - 1,) the cost of each merge.
        boxes: (N, 4) the box of each node, in integer-valued continuous xyxy coordinates.
    """

    children: np.ndarray
    costs: np.ndarray
    boxes: np.ndarray

    def cut_tree(self, region_count: int) -> np.ndarray:
        """Partition the superpixels by applying only the first merges.

        Args:
            region_count: The maximum number of regions in the partition.

        Returns:
            (S,) the node that contains each superpixel.
        """
        leaf_count = len(self.children) + 1
        return _find_leaf_roots(self.children[: max(leaf_count - region_count, 0)], leaf_count)

    def compute_members(self) -> np.ndarray:
        """Compute the superpixels of every node.

        Returns:
            An (N, S) bool membership matrix.
        """
        leaf_count = len(self.children) + 1
        members = np.eye(len(self.boxes), leaf_count, dtype=bool)
        for node, (a, b) in enumerate(self.children.tolist(), leaf_count):
            members[node] = members[a] | members[b]
        return members

    def compute_ultrametric(self, pairs: np.ndarray) -> np.ndarray:
        """Compute the ultrametric distance between superpixels.

        Drawn along the pairs' boundaries, these values form the ultrametric contour map.

        Args:
            pairs: (E, 2) superpixel indices.

        Returns:
            (E,) the highest merge cost in the subtree of each pair's lowest common ancestor.
        """
        return _compute_ultrametric(self.children, self.costs, pairs)


def build_hierarchy(
    graph: RegionGraph,
    *,
    histograms: np.ndarray | None = None,
    features: np.ndarray | None = None,
    contours: np.ndarray | None = None,
    size_weight: float = 0,
    fill_weight: float = 0,
) -> Hierarchy:
    """Repeatedly merge the adjacent pair of regions with the lowest cost, until one remains.

    The cost of a pair is the sum of the terms that are given. Areas are fractions of the image.

    Args:
        graph: The superpixels and their adjacency.
        histograms: (S, D). Adds half the L1 distance between the two regions' mean rows. For rows
            that sum to 1, this equals 1 minus the histogram intersection.
        features: (S, F). Adds Ward's criterion: the increase in the area-weighted squared error.
        contours: (E,) contour strengths for `graph.pairs`. Adds their mean along the two regions'
            common boundary.
        size_weight: The weight of the pair's combined area.
        fill_weight: The weight of the area of the pair's bounding box that it does not cover.

    Returns:
        The merge tree.
    """

    def allocate_node_array(leaf_values: np.ndarray | None, dtype: type) -> np.ndarray:
        """Extend (S, ...) `leaf_values` to N rows of `dtype`. The merges fill the new rows."""
        leaf_values = np.empty((len(graph), 0)) if leaf_values is None else leaf_values
        return np.concatenate([leaf_values, leaf_values[1:]], dtype=dtype)

    boxes = allocate_node_array(graph.boxes, np.int64)
    node_arrays = (
        allocate_node_array(graph.areas, np.float64),
        boxes,
        allocate_node_array(histograms, np.float32),
        allocate_node_array(features, np.float32),
    )
    lengths = graph.boundary_lengths.astype(np.float64)
    contour_sums = lengths * (0 if contours is None else contours)
    weights = tuple(weight / graph.labels.size for weight in (1, size_weight, fill_weight))
    children, costs = _merge_regions(
        node_arrays, graph.pairs.copy(), lengths, contour_sums, weights
    )
    return Hierarchy(children, costs, boxes)


@compile_kernel()
def _merge_regions(
    node_arrays: tuple,
    pairs: np.ndarray,
    lengths: np.ndarray,
    contour_sums: np.ndarray,
    weights: tuple,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the children and cost of each merge, and fill the internal nodes of `node_arrays`.

    The edge arrays `pairs`, `lengths` and `contour_sums` are overwritten.
    """
    node_count = len(node_arrays[0])
    leaf_count = (node_count + 1) // 2
    children = np.empty((leaf_count - 1, 2), np.int64)
    costs = np.empty(leaf_count - 1)

    # Edge e has the half-edges 2e and 2e + 1. Each node has a linked list of its half-edges.
    half_edge_nodes = pairs.reshape(-1)
    list_heads = np.full(node_count, -1)
    list_next = np.empty(len(half_edge_nodes), np.int64)
    for half_edge, node in enumerate(half_edge_nodes):
        list_next[half_edge], list_heads[node] = list_heads[node], half_edge
    heap = [
        (_compute_merge_cost(node_arrays, a, b, weights) + contour_sums[edge] / lengths[edge], a, b)
        for edge, (a, b) in enumerate(pairs)
    ]
    heapq.heapify(heap)

    is_merged = np.zeros(node_count, np.bool_)
    # The edge from the newest node to each neighbor. It is only set while that list is built.
    edge_to_neighbor = np.full(node_count, -1)
    for node in range(leaf_count, node_count):
        cost, a, b = heapq.heappop(heap)
        while is_merged[a] or is_merged[b]:
            cost, a, b = heapq.heappop(heap)
        is_merged[a] = is_merged[b] = True
        children[node - leaf_count] = a, b
        costs[node - leaf_count] = cost
        _combine_nodes(node_arrays, a, b, node)

        # Move the children's edges to the new node, summing those that lead to the same neighbor.
        for child in (a, b):
            next_half_edge = list_heads[child]
            while next_half_edge >= 0:
                half_edge, next_half_edge = next_half_edge, list_next[next_half_edge]
                edge, neighbor = half_edge // 2, half_edge_nodes[half_edge ^ 1]
                if is_merged[neighbor]:
                    continue
                if edge_to_neighbor[neighbor] >= 0:
                    lengths[edge_to_neighbor[neighbor]] += lengths[edge]
                    contour_sums[edge_to_neighbor[neighbor]] += contour_sums[edge]
                else:
                    edge_to_neighbor[neighbor] = edge
                    half_edge_nodes[half_edge] = node
                    list_next[half_edge], list_heads[node] = list_heads[node], half_edge
        half_edge = list_heads[node]
        while half_edge >= 0:
            edge, neighbor = half_edge // 2, half_edge_nodes[half_edge ^ 1]
            edge_to_neighbor[neighbor] = -1
            region_cost = _compute_merge_cost(node_arrays, neighbor, node, weights)
            cost = region_cost + contour_sums[edge] / lengths[edge]
            heapq.heappush(heap, (cost, neighbor, node))
            half_edge = list_next[half_edge]
    return children, costs


@compile_kernel(fastmath={"reassoc"})
def _compute_merge_cost(node_arrays: tuple, a: int, b: int, weights: tuple) -> float:
    """Return the cost of merging the nodes `a` and `b`, without the contour term."""
    areas, boxes, histograms, features = node_arrays
    l1_distance = squared_distance = np.float32(0)
    for i in range(histograms.shape[1]):
        l1_distance += abs(histograms[a, i] - histograms[b, i])
    for i in range(features.shape[1]):
        squared_distance += (features[a, i] - features[b, i]) ** 2
    area = areas[a] + areas[b]
    width = max(boxes[a, 2], boxes[b, 2]) - min(boxes[a, 0], boxes[b, 0])
    height = max(boxes[a, 3], boxes[b, 3]) - min(boxes[a, 1], boxes[b, 1])
    ward_weight, size_weight, fill_weight = weights
    return (
        l1_distance / 2
        + ward_weight * squared_distance * areas[a] * areas[b] / area
        + size_weight * area
        + fill_weight * (width * height - area)
    )


@compile_kernel()
def _combine_nodes(node_arrays: tuple, a: int, b: int, node: int) -> None:
    """Set the area, box and area-weighted means of `node` from its children `a` and `b`."""
    areas, boxes, histograms, features = node_arrays
    areas[node] = areas[a] + areas[b]
    for i in range(2):
        boxes[node, i] = min(boxes[a, i], boxes[b, i])
        boxes[node, i + 2] = max(boxes[a, i + 2], boxes[b, i + 2])
    fraction = np.float32(areas[b] / areas[node])
    for means in (histograms, features):
        for i in range(means.shape[1]):
            means[node, i] = means[a, i] + fraction * (means[b, i] - means[a, i])


@compile_kernel()
def _find_leaf_roots(children: np.ndarray, leaf_count: int) -> np.ndarray:
    """Return the root of each leaf in the forest that the merges in `children` form."""
    roots = np.arange(leaf_count + len(children))
    for merge in range(len(children) - 1, -1, -1):
        for child in children[merge]:
            roots[child] = roots[leaf_count + merge]
    return roots[:leaf_count]


@compile_kernel()
def _compute_ultrametric(children: np.ndarray, costs: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    leaf_count = len(children) + 1
    parents = np.empty(2 * leaf_count - 1, np.int64)
    heights = np.zeros(2 * leaf_count - 1)
    for merge, (a, b) in enumerate(children):
        parents[a] = parents[b] = leaf_count + merge
        heights[leaf_count + merge] = max(costs[merge], heights[a], heights[b])
    distances = np.empty(len(pairs))
    for pair, (a, b) in enumerate(pairs):
        while a != b:
            a, b = parents[min(a, b)], max(a, b)
        distances[pair] = heights[a]
    return distances
