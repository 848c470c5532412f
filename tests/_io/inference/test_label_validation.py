import pytest

from cmote._io.read import open_table_file, read_table
from cmote._io.table_file import ReaderNote, Severity


def make_csv(labels):
    return "a,y\n" + "".join(f"1,{label}\n" for label in labels)


def test_labels_that_differ_by_case_are_merged_with_a_note(write_file):
    path = write_file("a,y\n1,Fraud\n2,fraud\n3,fraud\n4,ok\n")
    with open_table_file(path) as file:
        assert file.read_all()["y"].to_list() == ["fraud", "fraud", "fraud", "ok"]
        assert file.notes == [ReaderNote("read the label 'Fraud' as 'fraud'", Severity.WARNING)]
    assert read_table(path, categorical=["y"])[1].n_unique() == 3


def test_labels_that_differ_by_a_final_period_are_merged(parse_table):
    text = "a,income\n1,>50K\n2,>50K\n3,>50K.\n4,<=50K\n5,No. 5\n6,No 5\n"
    assert parse_table(text)["income"].to_list() == [">50K"] * 3 + ["<=50K", "No. 5", "No 5"]
    assert parse_table(text, categorical=["income"])["income"][2] == ">50K."


@pytest.mark.parametrize("labels", [["AA", "Aa", "aa"], ["CO", "Co"], ["type A", "type a"], ["T", "t"]])
def test_short_labels_that_differ_by_case_require_categorical(parse_table, labels):
    with pytest.raises(ValueError, match=r"differ only by case.*--categorical"):
        parse_table(make_csv(labels))
    assert parse_table(make_csv(labels), categorical=["y"])["y"].to_list() == labels


@pytest.mark.parametrize("labels", [["No", "NO", "no"], ["Y", "y"], ["Is fraud", "IS FRAUD"], ["A B", "A  B"]])
def test_variants_of_long_words_and_of_yes_and_no_are_merged(parse_table, labels):
    assert parse_table(make_csv(labels))["y"].n_unique() == 1


def test_numerically_equal_labels_require_categorical_unless_integers(parse_table):
    text = "a,y\n1,1.1\n2,1.10\n"
    with pytest.raises(ValueError, match=r"'1\.1' and '1\.10' are the same number.*--categorical"):
        parse_table(text)
    assert parse_table(text, categorical=["y"])["y"].to_list() == ["1.1", "1.10"]
    assert parse_table("a,y\n1,1\n2,1.0\n")["y"].n_unique() == 1


def test_labels_that_differ_by_a_superscript_are_not_merged(parse_table):
    assert parse_table("a,y\n1,x²\n2,x2\n")["y"].n_unique() == 2
