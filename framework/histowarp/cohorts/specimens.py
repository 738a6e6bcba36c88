"""Says which rows of a manifest are not independent of each other."""

from collections.abc import Hashable, Sequence

from histowarp.cohorts.manifest import Row


def specimens_of(rows: Sequence[Row]) -> list[str]:
    """Name each row's specimen. Rows that name none are of one specimen if they share an image."""
    parents: dict[Hashable, Hashable] = {}

    def root(key: Hashable) -> Hashable:
        """Union-find, with path halving."""
        while (parent := parents.setdefault(key, key)) != key:
            parents[key] = key = parents.setdefault(parent, parent)
        return key

    def images(row: Row) -> list[Hashable]:
        sides = row.pair.fixed, row.pair.moving
        return [(side.path.resolve(), side.scene or 1) for side in sides if side.path]

    shown = {
        image: row.specimen.casefold() for row in rows if row.specimen for image in images(row)
    }
    keys = [
        [row.specimen.casefold()] if row.specimen else [shown.get(i, i) for i in images(row)]
        for row in rows
    ]
    for first, *others in keys:
        for other in others:
            parents[root(other)] = root(first)
    names: dict[Hashable, str] = {}
    return [
        names.setdefault(root(own[0]), row.specimen or f"({row.name})")
        for row, own in zip(rows, keys, strict=True)
    ]
