import errno

import polars as pl
import pytest
from scipy.io import arff

from cmote._io.read import open_table_file
from cmote._io.table_file import INPUT_ROW_INDEX
from cmote._io.write import check_table_output_path, write_table
from tests._io.samples import MIXED_TYPES_CSV, NONCANONICAL_ARFF, NONCANONICAL_CSVS


@pytest.fixture
def convert_file(write_file, tmp_path):
    """A function that reads the given content, writes its parsed values row by row, and returns the output path."""

    def convert(content, output_name="out.csv", input_name="table.csv"):
        with open_table_file(write_file(content, input_name)) as file:
            write_table(tmp_path / output_name, file.read_all().iter_slices(1), file)
        return tmp_path / output_name

    return convert


@pytest.mark.parametrize("extension", ["csv", "tsv", "txt.gz", "parquet", "xlsx", "arff", "dat"])
def test_every_format_round_trips(convert_file, parse_table, extension):
    with open_table_file(convert_file(MIXED_TYPES_CSV, f"out.{extension}")) as file:
        assert file.read_all().cast(pl.String).to_dicts() == parse_table(MIXED_TYPES_CSV).cast(pl.String).to_dicts()


@pytest.mark.parametrize(
    "content",
    [
        MIXED_TYPES_CSV.encode(),
        "a;b;c;y\r\n1,5;13.01.2024;Köln;x\r\nNA;NA;NA;z\r\n".encode("cp1252"),
        "a\tb\ty\nKöln\t1.5\tx\n".encode("utf-16"),
        "a,b,y\nKöln,TRUE,+1\n?,FALSE,-1\n".encode("utf-8-sig"),
        b"a,b,c,d,y\n1/13/2024,5-Jan-24,$1.5,12%,0.50\n12/1/2024,15-Feb-24,$2.25,3%,1\n",
        b"a,b,y\n2024-01-02T03:04:05Z,09:30,True\n2024-01-02T03:04:06Z,19:30,False\n",
        b"a;b;y\n1,5;2.5;x\n",
        b",a,a,y\n0,1,2,x\n1,3,4,z\n",
        b"1.5,2,x\n2.5,3,z\n",
        b"*,^a$,y\n1.5,NA,x\nNA,3,z\n",
    ],
)
def test_csv_output_follows_input_dialect(convert_file, content):
    assert convert_file(content).read_bytes() == content


def test_extension_selects_tab_or_comma(convert_file):
    assert convert_file("a\ty\n1\tx\n", "out.csv", "in.tsv").read_text() == "a,y\n1,x\n"
    assert convert_file("a;y\n1,5;x\n", "out.tsv").read_text() == "a\ty\n1,5\tx\n"


def test_scipy_reads_arff_output(convert_file):
    rows, metadata = arff.loadarff(convert_file("a,b,y\n1.5,red,0\n,blue,1\n", "out.arff"))
    assert metadata.types() == ["numeric", "nominal", "nominal"]
    assert rows[0].tolist() == (1.5, b"red", b"0")


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx", "arff"])
def test_added_columns_are_written(write_file, tmp_path, extension):
    with open_table_file(write_file("1.5,x\n2.5,z\n")) as file:
        frame = file.read_all().with_columns(new=pl.Series([False, True]), parent=pl.Series([None, 0]))
        write_table(tmp_path / f"out.{extension}", [frame], file)
    with open_table_file(tmp_path / f"out.{extension}", "column_2") as file:
        assert file.read_all().cast(pl.String).rows() == frame.cast(pl.String).rows()


def test_dash_writes_to_standard_output(write_file, capfdbinary):
    with open_table_file(write_file(MIXED_TYPES_CSV)) as file:
        write_table("-", file.iter_batches(), file)
    assert capfdbinary.readouterr().out == MIXED_TYPES_CSV.encode()


def test_invalid_output_paths_are_rejected(write_file, tmp_path):
    input_path = write_file(MIXED_TYPES_CSV)
    existing_path = write_file("old", "old.csv")
    (tmp_path / "symlink.csv").symlink_to(input_path)
    (tmp_path / "hardlink.csv").hardlink_to(input_path)
    for name in "table.csv", "symlink.csv", "hardlink.csv":
        with pytest.raises(ValueError, match="is the input file"):
            check_table_output_path(tmp_path / name, input_path, force=True)
    with pytest.raises(ValueError, match="inside the input directory"):
        check_table_output_path(tmp_path / "new.parquet", tmp_path, force=True)
    with pytest.raises(ValueError, match="from its extension"):
        check_table_output_path(tmp_path / "new.json", input_path, force=True)
    with pytest.raises(FileNotFoundError, match=r"directory .* does not exist"):
        check_table_output_path(tmp_path / "missing" / "new.csv", input_path, force=True)
    with pytest.raises(FileExistsError, match="--force"):
        check_table_output_path(existing_path, input_path, force=False)


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx", "arff"])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_failed_write_preserves_existing_output(write_file, tmp_path, extension, error):
    def iter_batches_then_fail(file):
        yield file.read_all()
        raise error

    existing_path = write_file("old", f"old.{extension}")
    with open_table_file(write_file(MIXED_TYPES_CSV)) as file, pytest.raises(type(error)):
        write_table(existing_path, iter_batches_then_fail(file), file, force=True)
    assert existing_path.read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"table.csv", existing_path.name}


@pytest.mark.parametrize(
    ("extension", "text"), [*(("csv", text) for text in NONCANONICAL_CSVS), ("arff", NONCANONICAL_ARFF)]
)
def test_input_rows_keep_their_original_text(write_file, tmp_path, extension, text):
    output_path = tmp_path / f"out.{extension}"
    with open_table_file(write_file(text, f"in.{extension}")) as file:
        write_table(output_path, file.read_all().with_row_index(INPUT_ROW_INDEX).iter_slices(2), file)
    assert output_path.read_bytes() == text.encode()


def test_subset_of_input_rows_with_added_column_and_synthetic_row(write_file, tmp_path, small_batches):
    lines = [
        f"{index}.50,{'Fraud' if index == 7 else 'fraud'}\n" + ("\n" if index % 50 == 0 else "")
        for index in range(2000)
    ]
    row_indices = [0, 7, 8, 1200, 1999, None]
    with open_table_file(write_file("a,y\n" + "".join(lines))) as file:
        frame = file.read_all()[[index or 0 for index in row_indices]]
        frame = frame.with_columns(pl.Series(INPUT_ROW_INDEX, row_indices), p=0.25)
        write_table(tmp_path / "out.csv", frame.iter_slices(4), file)
        write_table(tmp_path / "out.parquet", [frame], file)
        with pytest.raises(ValueError, match="in input order"):
            write_table(tmp_path / "reversed.csv", [frame.reverse()], file)
    expected = ["a,y,p", *(f"{index}.50,fraud,0.25" for index in row_indices[:-1]), "0.5,fraud,0.25"]
    assert (tmp_path / "out.csv").read_text().splitlines() == expected
    assert pl.read_parquet(tmp_path / "out.parquet").columns == ["a", "y", "p"]


def test_spaces_around_original_cells_are_stripped(write_file, tmp_path):
    with open_table_file(write_file("a, b, y\nred, 1.50, x\nred, NA, z\n")) as file:
        write_table(tmp_path / "out.csv", [file.read_all().with_row_index(INPUT_ROW_INDEX)], file)
    assert (tmp_path / "out.csv").read_text() == "a,b,y\nred,1.50,x\nred,NA,z\n"


def test_input_modified_after_opening_raises(write_file, tmp_path):
    with open_table_file(write_file("a,y\n1,x\n")) as file:
        write_file("a,y\n22,x\n")
        with pytest.raises(ValueError, match="changed while it was being read"):
            write_table(tmp_path / "out.csv", [file.read_all().with_row_index(INPUT_ROW_INDEX)], file)
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx", "arff"])
@pytest.mark.parametrize("cell", ["1.5", "x", "14.03.24", "2024-01-02 03:04:05"])
def test_column_names_that_look_like_polars_selectors(convert_file, parse_table, extension, cell):
    text = f"^y$,*,y\n{cell},{cell},p\n"
    with open_table_file(convert_file(text, f"out.{extension}")) as file:
        assert file.read_all().rows() == parse_table(text).rows()


def test_arff_output_supports_time_labels(convert_file):
    assert convert_file("a,y\n1,09:30\n", "out.arff").read_text().endswith("1,09:30:00\n")
