"""Map file extensions to table formats."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path


class FileFormat(StrEnum):
    """A family of table files that share a reader and a writer."""

    DELIMITED = "delimited"
    PARQUET = "parquet"
    EXCEL = "excel"
    ARFF = "arff"

    @property
    def is_text(self) -> bool:
        """Whether the format is plain text, which may be compressed."""
        return self in (FileFormat.DELIMITED, FileFormat.ARFF)

    @property
    def has_schema(self) -> bool:
        """Whether a file declares its column types, so that they need not be inferred."""
        return self in (FileFormat.PARQUET, FileFormat.ARFF)

    @property
    def line_label(self) -> str:
        """The word for a row's position in error messages."""
        return "line" if self.is_text else "row"


STANDARD_STREAM = Path("-")
WRITABLE_FORMATS = {
    ".csv": FileFormat.DELIMITED,
    ".tsv": FileFormat.DELIMITED,
    ".tab": FileFormat.DELIMITED,
    ".txt": FileFormat.DELIMITED,
    ".parquet": FileFormat.PARQUET,
    ".pq": FileFormat.PARQUET,
    ".xlsx": FileFormat.EXCEL,
    ".arff": FileFormat.ARFF,
    ".dat": FileFormat.ARFF,
}
READABLE_FORMATS = WRITABLE_FORMATS | {
    ".data": FileFormat.DELIMITED,
    "": FileFormat.DELIMITED,
    ".xlsm": FileFormat.EXCEL,
    ".xlsb": FileFormat.EXCEL,
    ".xls": FileFormat.EXCEL,
    ".ods": FileFormat.EXCEL,
}


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def is_compressed(path: Path) -> bool:
    return is_gzipped(path) or is_zipped(path)


def get_extension(path: Path) -> str:
    """Return the lower-case extension that identifies the format: ".csv" for both a.CSV and a.csv.gz."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def detect_format(path: Path, formats: Mapping[str, FileFormat]) -> FileFormat:
    """Look up the format of `path` in `formats`, which is READABLE_FORMATS or WRITABLE_FORMATS.

    Raises ValueError if the extension is unknown, or if the format does not support the file's compression.
    """
    file_format = FileFormat.DELIMITED if path == STANDARD_STREAM else formats.get(get_extension(path))
    is_zip_output = is_zipped(path) and formats is WRITABLE_FORMATS
    if file_format is None or is_zip_output or (is_compressed(path) and not file_format.is_text):
        raise ValueError(
            f"cannot detect the format of {path} from its extension; "
            "use .csv, .tsv, .txt, .arff or .dat (each also with .gz), .parquet or .xlsx"
        )
    return file_format
