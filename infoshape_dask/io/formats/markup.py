"""The documents of formats in XML or JSON."""

import json
from typing import TYPE_CHECKING, Any

from infoshape_dask.io.inputs import InputFile

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


def json_root(file: InputFile) -> Any:
    """The document."""
    try:
        return json.loads(file.text(), strict=False)
    except (ValueError, RecursionError) as error:
        raise file.fault(f"is not valid JSON ({error})") from None


def xml_root(file: InputFile) -> "Element":
    """The document, unless it declares entities: those can expand without bound, or name other files."""
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import ParseError, fromstring

    try:
        return fromstring(file.text().lstrip())
    except DefusedXmlException:
        raise file.fault("declares XML entities, which are not allowed") from None
    except ParseError as error:
        raise file.fault(f"is not valid XML ({error})") from None
