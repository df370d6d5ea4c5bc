"""Which rows and columns of a table hold what."""

from dataclasses import dataclass
from functools import cached_property

from infoshape_dask.io.numerals import is_numeral, is_words
from infoshape_dask.io.rows import Body
from infoshape_dask.io.tables import distinct


@dataclass(frozen=True)
class Layout:
    """A long table has a row for each landmark, and a wide one a row for each specimen."""

    names: list[str]
    line: int  # the first line of data
    sample: list[list[str]]  # the first rows of data
    coordinates: tuple[int, ...] = ()
    dim: int = 0
    landmarks: list[str] | None = None  # of a wide table
    specimen: int | None = None
    landmark: int | None = None
    unused: tuple[int, ...] = ()

    @property
    def long(self) -> bool:
        return len(self.coordinates) == self.dim

    @property
    def body(self) -> Body:
        return Body(self.line, len(self.names), needed=max(self.coordinates) + 1)

    @cached_property
    def others(self) -> dict[str, int]:
        """The user's own columns."""
        taken = {*self.coordinates, *self.unused, self.specimen, self.landmark}
        if not self.names[0] and not any(map(is_words, self.cells(0))):  # row numbers
            taken.add(0)
        return {name: index for index, name in enumerate(distinct(self.names)) if index not in taken}

    def cells(self, index: int) -> list[str]:
        """The first cells of a column."""
        return [row[index] for row in self.sample if index < len(row)]

    def is_numeric(self, index: int) -> bool:
        cells = self.cells(index)
        return sum(map(is_numeral, cells)) > sum(map(is_words, cells))

    def is_distinct(self, index: int) -> bool:
        return len(set(self.cells(index))) == len(self.sample)
