"""The values in R's .rds and .rda files, as far as they are data. Nothing in them is evaluated."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.inputs import InputFile

_LATIN1 = 1 << 2  # among a string's flags


@dataclass(frozen=True)
class RValue:
    """One object of the `rdata` parser's tree."""

    node: Any

    @property
    def kind(self) -> str:
        return str(self.node.info.type.name)

    @cached_property
    def attributes(self) -> dict[str, "RValue"]:
        return dict(_pairs(self.node.attributes))

    @property
    def dims(self) -> tuple[int, ...]:
        """The shape of an array of numbers; nothing for any other value."""
        is_array = self.kind in ("REAL", "INT") and "dim" in self.attributes
        return tuple(map(int, self.attributes["dim"].node.value)) if is_array else ()

    @property
    def is_frame(self) -> bool:
        return self.kind == "VEC" and "data.frame" in self.labels("class")

    @property
    def is_column(self) -> bool:
        return self.kind in ("REAL", "INT", "LGL", "STR") and self.dims[1:] in ((), (1,))

    def __len__(self) -> int:
        return len(self.node.value)

    def labels(self, attribute: str) -> list[str | None]:
        """An attribute as text, which is empty if there is none."""
        return self.attributes[attribute].text() if attribute in self.attributes else []

    def dimnames(self, axis: int) -> list[str | None]:
        """The names along one dimension of an array, if it has them."""
        given = self.attributes.get("dimnames")
        names = [] if given is None else RValue(given.node.value[axis]).text()
        return names if len(names) == self.dims[axis] else []

    def row_names(self) -> list[str | None]:
        """Those of a data frame, unless they are R's own count."""
        given = self.attributes.get("row.names")
        return given.text() if given is not None and given.kind == "STR" else []

    def items(self) -> list[tuple[str, "RValue"]]:
        """The elements of a list, or the objects of a workspace, with their names or numbers."""
        if self.kind != "VEC":
            return list(_pairs(self.node))
        names = self.labels("names") or [None] * len(self)
        nodes = enumerate(zip(names, self.node.value, strict=True), 1)
        return [(name or str(number), RValue(node)) for number, (name, node) in nodes]

    def array(self) -> np.ndarray:
        """The numbers, with NaN for NA."""
        with np.errstate(invalid="ignore"):  # R's NA is a signalling NaN
            values = np.ma.filled(np.ma.asarray(self.node.value, float), np.nan) + 0.0
        return np.asarray(values.reshape(self.dims or -1, order="F"))

    def text(self) -> list[str | None]:
        """A vector's values as text, with None for NA."""
        if self.kind == "STR":
            return [_string(node) for node in self.node.value]
        if self.kind not in ("REAL", "INT", "LGL"):
            return []
        values = self.array().ravel(order="F").tolist()
        if levels := ["FALSE", "TRUE"] if self.kind == "LGL" else self.labels("levels"):
            return [levels[int(value) - (self.kind != "LGL")] if value == value else None for value in values]
        if "Date" in self.labels("class"):
            return [str(np.datetime64(int(value), "D")) if value == value else None for value in values]
        return [str(value).removesuffix(".0") if value == value else None for value in values]


def _string(node: Any) -> str | None:
    encoding = "cp1252" if node.info.gp & _LATIN1 else "utf-8"
    return None if node.value is None else str(node.value.decode(encoding, "replace"))


def _pairs(node: Any) -> Iterator[tuple[str, RValue]]:
    while node is not None and node.info.type.name == "LIST":
        symbol = node.tag and (node.tag.referenced_object or node.tag)
        yield (symbol and _string(symbol.value)) or "", RValue(node.value[0])
        node = node.value[1]


def r_root(file: InputFile) -> RValue:
    """The one object of an .rds file, or the list of those in a workspace."""
    from rdata.parser import DEFAULT_ALTREP_MAP, parse_data

    total = 0

    def counted(expand: Callable[[Any], Any], state: Any) -> Any:
        """1:n is stored as three numbers, however large n is."""
        nonlocal total
        file.require_room(total := total + 64 * abs(int(state.value[0])))
        return expand(state)

    expanders = {
        name: partial(counted, expand) if name.startswith(b"compact") else expand
        for name, expand in DEFAULT_ALTREP_MAP.items()
    }
    try:
        with warnings.catch_warnings(action="ignore"):  # about the file's ending
            return RValue(parse_data(file.content(), altrep_constructor_dict=expanders).object)
    except InfoshapeError:
        raise
    except Exception as error:  # damage surfaces as any error of the parser
        raise file.fault(
            f"is an R file that is damaged, or holds more than data ({error!r:.80}); if R can load it, "
            "save the array alone with saveRDS"
        ) from None
