import pytest

from cmote._io.read import open_table_file


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text or bytes to a temporary file and returns its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def parse_table(write_file):
    """A function that reads the given file content as a data frame, including the target."""

    def parse(content, name="table.csv", **options):
        with open_table_file(write_file(content, name), **options) as file:
            return file.read_all()

    return parse


@pytest.fixture
def parse_column(parse_table):
    """A function that reads the given cells as the column "a" of a semicolon-delimited file."""

    def parse(cells, **options):
        return parse_table("a;y\n" + "".join(f"{cell};x\n" for cell in cells), **options)["a"]

    return parse


@pytest.fixture
def small_batches(monkeypatch):
    """Lower the size limits, so that a few kilobytes are a large file with many batches."""
    for module in "spool", "inference.typed_table", "formats.parquet_reader":
        monkeypatch.setattr(f"cmote._io.{module}.LARGE_TABLE_BYTES", 2000)
    for module in "formats.delimited_reader", "formats.parquet_reader":
        monkeypatch.setattr(f"cmote._io.{module}.BATCH_BYTES", 2000)
    monkeypatch.setattr("cmote._io.formats.delimited_reader._FIRST_BLOCK_BYTES", 100)
