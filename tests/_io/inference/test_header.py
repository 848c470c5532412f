import pytest

GENERATED_NAMES = ["column_1", "column_2", "column_3"]


@pytest.mark.parametrize(
    ("text", "expected_names", "expected_row_count"),
    [
        ("1.5,2,yes\n2.5,3,no\n3.5,1,no\n", GENERATED_NAMES, 3),
        ("?,2,no\n2.5,3,no\n3.5,1,yes\n", GENERATED_NAMES, 3),
        (",,no\n2.5,3,no\n3.5,1,yes\n", GENERATED_NAMES, 3),
        ("0,1,0\n1,1,0\n0,0,1\n", GENERATED_NAMES, 3),
        ("red,big,no\nred,small,yes\nblue,big,no\n", GENERATED_NAMES, 3),
        ("color,size,ripe\nred,small,yes\nblue,big,no\n", ["color", "size", "ripe"], 2),
        ("0,1,2\n0.5,1.5,1\n0.7,2.5,0\n", ["0", "1", "2"], 2),
        ("2019,2020,outcome\n5,6,a\n7,8,b\n", ["2019", "2020", "outcome"], 2),
        ("400.5,410.5,class\n5,6,a\n7,8,b\n", ["400.5", "410.5", "class"], 2),
        ("a,a,y\n1,2,x\n", ["a", "a_2", "y"], 1),
        (",a,y\n0,2,x\n1,3,z\n", ["column_1", "a", "y"], 2),
        ("a,y\nr1,2,x\nr2,3,z\n", ["column_1", "a", "y"], 2),
        ("*,^a.*$,line\n1,2,x\n", ["*", "^a.*$", "line"], 1),
    ],
)
def test_header_is_detected_without_losing_rows(parse_table, text, expected_names, expected_row_count):
    frame = parse_table(text)
    assert frame.columns == expected_names
    assert frame.height == expected_row_count


def test_target_resolves_ambiguous_text_header(parse_table):
    text = "tiny,teal,yes\nbig,red,yes\nsmall,red,no\n"
    with pytest.raises(ValueError, match=r"is a header.*--target as 'yes' if it is, or as column_3"):
        parse_table(text)
    assert parse_table(text, target="yes").height == 2
    assert parse_table(text, target="column_3").height == 3


def test_target_resolves_ambiguous_numeric_header(parse_table):
    text = "0,1,2\n0,0,2\n1,1,0\n0,1,2\n"
    with pytest.raises(ValueError, match="is a header"):
        parse_table(text)
    assert parse_table(text, target="2").height == 3
    assert parse_table(text, target="column_3").height == 4


def test_repeated_numeric_header_is_dropped_from_every_block(parse_table, small_batches):
    assert parse_table(("0,1,label\n" + "0.5,7,x\n" * 300) * 2).rows() == [(0.5, 7, "x")] * 600
