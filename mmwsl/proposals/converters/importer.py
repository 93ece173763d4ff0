"""Import of other tools' proposal files into a store."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mmwsl.images import read_image
from mmwsl.proposals.converters.box_formats import BoxExtents, convert_regions, infer_box_format
from mmwsl.proposals.converters.external_formats import MCG_MASKS, FileLayout, read_external_file
from mmwsl.proposals.converters.image_ids import match_ids
from mmwsl.proposals.store import ImageKey, ProposalStore, compute_image_key
from mmwsl.structures.proposals import Proposals
from mmwsl.structures.record import Record
from mmwsl.utils.errors import InputError
from mmwsl.utils.fileio import write_atomically
from mmwsl.utils.parallel import map_in_threads
from mmwsl.utils.progress import track_progress

# Returns one image's layout and regions. A directory's files are read on demand, to bound memory.
RegionLoader = Callable[[], tuple[FileLayout, Proposals]]


def import_proposals(
    source: str | Path,
    records: Sequence[Record],
    store_path: str | Path,
    order: str | None = None,
    base: str | None = None,
) -> ProposalStore:
    """Convert external proposals and add them to a store. After any error, the store is unchanged.

    Args:
        source: A `.mat` file, a pickle, or a directory with one `.mat` file per image.
        records: The images whose proposals to import.
        store_path: The store file. It is created if it does not exist.
        order: `"xyxy"` or `"yxyx"`. If None, it is inferred from the layout and the image sizes.
        base: `"0"` or `"1"`, the index of the first pixel in inclusive coordinates, or `"edges"`
            for continuous coordinates. If None, it is inferred likewise.

    Returns:
        The store.

    Raises:
        InputError: If `source` is invalid, does not match the images or has an ambiguous box
            format, or if the store contains proposals of another layout or format.
    """
    source = Path(source)
    if not source.exists():
        raise InputError(f"{source} does not exist")
    build_loaders = _build_directory_loaders if source.is_dir() else _build_file_loaders
    loaders = build_loaders(source, records)
    keys = _compute_image_keys(records)
    layout, extents, keep_scores = _scan_regions(source, records, keys, loaders)
    if layout == MCG_MASKS:
        order, base = layout.order, layout.base
    with _prefix_errors(source):
        order, base = infer_box_format(extents, layout, order, base)

    def iter_entries() -> Iterator[tuple[ImageKey, Proposals]]:
        for key, load_regions in zip(track_progress(keys, "writing"), loaders):
            _, regions = load_regions()
            if not keep_scores:
                regions = replace(regions, scores=None)
            with _prefix_errors(f"{source}, for {key.name}"):
                regions = convert_regions(regions, order, base, (key.width, key.height))
            yield key, regions if len(regions) else _build_whole_image_proposal(key)

    settings = {"layout": layout.name, "order": order, "base": base}
    # An existing store is protected by its transaction. A new one is written to a temporary path.
    store_exists = Path(store_path).exists()
    with nullcontext(store_path) if store_exists else write_atomically(store_path) as path:
        ProposalStore.open_for_writing(path, "imported", settings).add_entries(iter_entries())
    return ProposalStore(store_path)


def _build_file_loaders(path: Path, records: Sequence[Record]) -> list[RegionLoader]:
    """Return one loader per record, for a single proposal file."""
    content = read_external_file(path)
    indices: Sequence[int] = range(len(records))
    with _prefix_errors(path):
        if content.is_single_image:
            indices = _match_files([Path(path.name)], records)
        elif content.ids is not None:
            indices = match_ids(content.ids, records)
        elif len(content.regions) != len(records):
            raise InputError(
                f"it has boxes for {len(content.regions)} images and no image IDs, so it requires "
                f"the exact split that it was generated for; this one has {len(records)} images"
            )

    def load_regions(index: int) -> tuple[FileLayout, Proposals]:
        return content.layout, content.regions[index]

    return [partial(load_regions, index) for index in indices]


def _build_directory_loaders(directory: Path, records: Sequence[Record]) -> list[RegionLoader]:
    """Return one loader per record, for a directory with one `.mat` file per image."""
    paths = sorted(directory.rglob("[!.]*.[mM][aA][tT]"))
    if not paths:
        raise InputError(f"{directory} contains no .mat files")
    with _prefix_errors(directory):
        indices = _match_files([path.relative_to(directory) for path in paths], records)

    def load_regions(path: Path) -> tuple[FileLayout, Proposals]:
        content = read_external_file(path)
        if not content.is_single_image:
            raise InputError(f"{path} covers a whole split: import the file, not its directory")
        return content.layout, content.regions[0]

    return [partial(load_regions, paths[index]) for index in indices]


def _match_files(paths: list[Path], records: Sequence[Record]) -> list[int]:
    """Match files to records by name, allowing the `_boxes` suffix of Fast R-CNN's demo."""
    stems = {record.path.stem for record in records}
    ids = [
        path.with_suffix("").as_posix().removesuffix("" if path.stem in stems else "_boxes")
        for path in paths
    ]
    return match_ids(ids, records, paths_only=True)


def _compute_image_keys(records: Sequence[Record]) -> list[ImageKey]:
    keys = map_in_threads(
        lambda record: compute_image_key(record.path, read_image(record.path)), records
    )
    return list(track_progress(keys, "reading images", len(records)))


def _scan_regions(
    source: Path, records: Sequence[Record], keys: list[ImageKey], loaders: list[RegionLoader]
) -> tuple[FileLayout, BoxExtents, bool]:
    """Validate all regions, and return their layout, their extents and whether to keep scores.

    Scores are discarded if they rank nothing: some image has several regions, and no image has
    two different scores.
    """
    first_path_by_layout: dict[FileLayout, Path] = {}
    image_paths, enclosing_boxes, image_sizes = [], [], []
    has_distinct_scores = has_multiple_regions = False
    progress = track_progress(records, "checking")
    for record, key, load_regions in zip(progress, keys, loaders):
        layout, regions = load_regions()
        first_path_by_layout.setdefault(layout, record.path)
        if regions.superpixels is not None and regions.superpixels.shape != (key.height, key.width):
            height, width = regions.superpixels.shape
            raise InputError(
                f"{source}: the superpixels for {record.path} are {width}x{height}, and the image "
                f"is {key.width}x{key.height}"
            )
        if len(regions):
            corners = regions.boxes.reshape(-1, 2)
            image_paths.append(str(record.path))
            enclosing_boxes.append([*corners.min(axis=0), *corners.max(axis=0)])
            image_sizes.append((key.width, key.height))
            has_distinct_scores |= regions.scores is not None and bool(np.ptp(regions.scores) > 0)
            has_multiple_regions |= len(regions) > 1
    if len(first_path_by_layout) > 1:
        examples = " and ".join(
            f"{layout.name} for {path.name}" for layout, path in first_path_by_layout.items()
        )
        raise InputError(f"{source} mixes layouts: {examples}")
    if not image_paths:
        raise InputError(f"{source} contains no boxes for these images")
    if np.max(enclosing_boxes) <= 1 and np.max(image_sizes) > 2:
        raise InputError(f"{source}: no coordinate is greater than 1, but boxes must be in pixels")
    extents = BoxExtents(image_paths, np.array(enclosing_boxes), np.array(image_sizes))
    keep_scores = has_distinct_scores or not has_multiple_regions
    return next(iter(first_path_by_layout)), extents, keep_scores


def _build_whole_image_proposal(key: ImageKey) -> Proposals:
    return Proposals(np.array([[0, 0, key.width, key.height]], np.float32))


@contextmanager
def _prefix_errors(prefix: Path | str) -> Iterator[None]:
    """Prepend `prefix` to the message of any `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from error
