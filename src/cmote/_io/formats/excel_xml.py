"""Recover what calamine does not expose: zero-padded codes, percentages, unevaluated formulas and .ods merged cells."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import fromstring

from cmote._io.limits import check_expansion_limit

UNEVALUATED_FORMULA = "\ue000"  # a private-use character that replaces a formula without a saved result
PERCENT_PREFIX = "\ue001"  # precedes the stored value, such as 0.95, of a cell that is displayed as a percentage

# The (row, column) indices of the first and the last cell.
type CellRange = tuple[tuple[int, int], tuple[int, int]]

_ODS_TABLE_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_SHEET_MEMBER = re.compile(r"content\.xml|xl/worksheets/[^/]*\.xml")
# An .xlsx cell up to the end of its formula, with the attributes in group 1; and the rest, with a slot for the result.
_XLSX_FORMULA_CELL_START = r"<(?:\w+:)?c( [^>]*+)><(?:\w+:)?f\b[^>]*+>(?:[^<]*+</(?:\w+:)?f>)?"
_XLSX_FORMULA_CELL_END = r"(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v>({})</(?:\w+:)?v>)?</(?:\w+:)?c>"
# The binary records that define a zero-padding number format, such as 00000.
_XLS_PADDING_RECORD = rb"(?s)\x1e\x04.\0..[\x03-\x14]\0[\0\1](?:0\0?){3}"
_XLSB_PADDING_RECORD = rb"[\x03-\x14]\0\0\0(?:0\0){3}"


def preprocess_workbook(path: Path) -> Path | io.BytesIO:
    """Return `path`, or an in-memory copy if any cell is a zero-padded code, a percentage or an unevaluated formula.

    In the copy, those cells contain the displayed code, PERCENT_PREFIX and the value, or UNEVALUATED_FORMULA, as text.
    The binary formats .xls and .xlsb cannot be rewritten, so they raise ValueError if they have a zero-padding format.
    """
    if not zipfile.is_zipfile(path):
        _check_no_padding_format(path, _XLS_PADDING_RECORD, path.read_bytes())
        return path
    with zipfile.ZipFile(path) as archive:
        check_expansion_limit(path, sum(member.file_size for member in archive.infolist()), path.stat().st_size)
        names = archive.namelist()
        if "xl/styles.bin" in names:
            _check_no_padding_format(path, _XLSB_PADDING_RECORD, archive.read("xl/styles.bin"))
            return path
        number_formats = _find_number_formats(archive.read("xl/styles.xml")) if "xl/styles.xml" in names else {}
        needs_recalculation = "xl/workbook.xml" in names and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        modified_members = {}
        for name in filter(_SHEET_MEMBER.fullmatch, names):
            xml = archive.read(name)
            if name == "content.xml":
                rewritten_xml = _rewrite_ods_content(xml)
            else:
                rewritten_xml = _apply_number_formats(_mark_unevaluated(xml, needs_recalculation), number_formats)
            if rewritten_xml != xml:
                modified_members[name] = rewritten_xml
        if not modified_members:
            return path
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as output_archive:
            for name in dict.fromkeys(names):
                content = modified_members.pop(name) if name in modified_members else archive.read(name)
                output_archive.writestr(name, content)
    copy.seek(0)
    return copy


def _check_no_padding_format(path: Path, record_regex: bytes, styles: bytes) -> None:
    """Raise ValueError if the binary `styles` contain a zero-padding number format."""
    if re.search(record_regex, styles):
        raise ValueError(
            f"{path} has a number format that pads codes such as 01067, whose zeros would be lost; save it as .xlsx"
        )


def _find_number_formats(styles_xml: bytes) -> dict[bytes, str]:
    """Map the index of each cell style with a number format like 00000, 000-00-0000 or 0.0% to that format."""
    root = fromstring(styles_xml)
    codes_by_id = {element.get("numFmtId"): element.get("formatCode", "") for element in root.iterfind("{*}numFmts/*")}
    codes_by_id |= {"9": "0%", "10": "0.00%"}  # built in
    number_formats = {}
    for style_index, style in enumerate(root.iterfind("{*}cellXfs/*")):
        positive_section = codes_by_id.get(style.get("numFmtId"), "").split(";")[0]
        # Remove literal percent signs, which do not scale, and colors, conditions, quotes, escapes and spacing.
        number_format = re.sub(r'"[^"]*%[^"]*"|\\%|\[[^]]*]|["\\]|_.', "", positive_section).strip()
        if re.fullmatch("00[0 -]*|.*%.*", number_format):
            number_formats[b"%d" % style_index] = number_format
    return number_formats


def _build_text_cell(attributes: bytes, text: str) -> bytes:
    """Return the XML of an .xlsx text cell with the given attributes, except for their cell type."""
    return b'<c%b t="str"><v>%b</v></c>' % (re.sub(rb' t="\w+"', b"", attributes), text.encode())


def _mark_unevaluated(xml: bytes, needs_recalculation: bool) -> bytes:
    """Replace each formula of an .xlsx sheet that has no saved result by UNEVALUATED_FORMULA."""
    if b"f>" not in xml and b"<f " not in xml:
        return xml

    def replace_cell(match: re.Match[bytes]) -> bytes:
        attributes = match[1]
        # The result of a text formula may be the empty string.
        return match[0] if b'"str"' in attributes else _build_text_cell(attributes, UNEVALUATED_FORMULA)

    # XlsxWriter, which pandas uses, saves 0 as the result of every formula and requests recalculation on load.
    is_zero_placeholder = needs_recalculation and not re.search(rb"f><(?:\w+:)?v>(?!0?<)", xml)
    cell_regex = _XLSX_FORMULA_CELL_START + _XLSX_FORMULA_CELL_END.format("0?" if is_zero_placeholder else "")
    return re.sub(cell_regex.encode(), replace_cell, xml)


def _apply_number_formats(xml: bytes, number_formats: dict[bytes, str]) -> bytes:
    """Convert the percentages and the zero-padded integers of an .xlsx sheet to text cells."""
    if not number_formats:
        return xml

    def replace_cell(match: re.Match[bytes]) -> bytes:
        attributes, style_index, value = match.groups()
        number_format = number_formats[style_index]
        if "%" in number_format:
            return _build_text_cell(attributes, PERCENT_PREFIX + value.decode())
        if not value.isdigit():
            return match[0]
        digits = list(value.decode().zfill(number_format.count("0")))
        # Fill the format from the right. Any remaining digits precede it.
        filled = [digits.pop() if symbol == "0" else symbol for symbol in reversed(number_format)]
        return _build_text_cell(attributes, "".join(digits + filled[::-1]))

    start_tag = rb'<(?:\w+:)?c(?=((?![^>]* t="[^n])[^>]* s="(%b)"[^>]*))[^>]*(?<!/)>' % b"|".join(number_formats)
    optional_formula = rb"(?:<f\b[^>]*+>(?:[^<]*+</f>)?)?"
    number_and_end_tag = rb"<(?:\w+:)?v>(-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)</[\w:]+></[\w:]+>"
    return re.sub(start_tag + optional_formula + number_and_end_tag, replace_cell, xml)


def _rewrite_ods_content(xml: bytes) -> bytes:
    """Convert the zero-padded codes, the percentages and the unevaluated formulas of an .ods workbook to text cells."""
    padded_code = rb'office:value-type="float"([^>]*) office:value="[0-9]+"([^>]*><text:p>0[0-9][0-9 -]*<)'
    xml = re.sub(padded_code, rb'office:value-type="string"\1\2', xml)
    percentage = rb'office:value-type="percentage"([^>]*) office:value="(?=[0-9.eE+-]+")'
    xml = re.sub(percentage, rb'office:value-type="string"\1 office:string-value="' + PERCENT_PREFIX.encode(), xml)
    unevaluated_cell = rb"<table:table-cell(?![^>]*value-type)([^>]* table:formula=[^>]*?)(?:/>|></table:table-cell>)"
    marked_cell = rb'<table:table-cell\1 office:value-type="string" office:string-value="%b"/>'
    return re.sub(unevaluated_cell, marked_cell % UNEVALUATED_FORMULA.encode(), xml)


def iter_ods_cell_ranges(path: Path, sheet_name: str) -> Iterator[CellRange]:
    """Yield the rows that each cell of an .ods sheet spans, or nothing if no cell in the workbook spans several."""
    with zipfile.ZipFile(path) as archive:
        xml = archive.read("content.xml")
    if not re.search(rb'rows-spanned="(?!1")', xml):
        return
    row_index = 0
    for table in fromstring(xml).iter(f"{_ODS_TABLE_NAMESPACE}table"):
        if table.get(f"{_ODS_TABLE_NAMESPACE}name") != sheet_name:
            continue
        for row in table.iter(f"{_ODS_TABLE_NAMESPACE}table-row"):
            column_index = 0
            for cell in row:
                row_span = int(cell.get(f"{_ODS_TABLE_NAMESPACE}number-rows-spanned", 1))
                yield (row_index, column_index), (row_index + row_span - 1, column_index)
                column_index += int(cell.get(f"{_ODS_TABLE_NAMESPACE}number-columns-repeated", 1))
            row_index += int(row.get(f"{_ODS_TABLE_NAMESPACE}number-rows-repeated", 1))
