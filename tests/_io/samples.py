"""Sample files and table generators, shared by the I/O tests and tests/conformance.

This module must not import cmote, because the fuzzer instruments cmote when it is first imported.
"""

import random
import zipfile
from datetime import date, datetime, time, timedelta

import polars as pl

CLEAN_CSV = "city,rate,count,Class\nKöln,1.5,3,a\nZürich,-2.25,,b\nParis,0.125,12,a\nKöln,7.0,4,b\n"
GERMAN_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")
# Files that must all be read as the same table as CLEAN_CSV.
CSV_VARIANTS = {
    "clean": CLEAN_CSV,
    "decimal commas": GERMAN_CSV,
    "delimiter hint": "sep=;\n" + GERMAN_CSV,
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "spaces": CLEAN_CSV.replace(",,", ",NA,").replace(",", "   "),
    "crlf": CLEAN_CSV.replace("\n", "\r\n"),
    "cr": CLEAN_CSV.replace("\n", "\r"),
    "no final newline": CLEAN_CSV.strip(),
    "title": "Loans, by city\nMay 2024\n\n" + CLEAN_CSV,
    "padded title": "Loans,,,\nExported:,2024-05-01,,\n,,,\n" + CLEAN_CSV,
    "title with delimiters": "Loans, by city, in May\n" + CLEAN_CSV,
    "blank rows": CLEAN_CSV.replace("\n", "\n\n,,,\n \n"),
    "spaces around cells": CLEAN_CSV.replace(",", " , "),
    "trailing delimiters": CLEAN_CSV.replace("\n", ",\n"),
    "trailing delimiters below the header": CLEAN_CSV.replace("a\n", "a,\n").replace("b\n", "b,\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN_CSV.splitlines()),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN_CSV.splitlines()),
    "repeated header": CLEAN_CSV.replace("Paris", "city,rate,count,Class\nParis"),
    "spaces around a label": CLEAN_CSV.replace("12,a", "12, a "),
    **{
        f"missing value {token}": CLEAN_CSV.replace(",,", f",{token},")
        for token in ("NA", "n/a", "?", "NULL", "-", "#DIV/0!", "NaN")
    },
    **{encoding: CLEAN_CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")},
}
MIXED_TYPES_CSV = (
    "zip,the note,rate,count,day,seen,open,y\n"
    '01067,"it\'s, 5"" {x} % \\",0.30000000000000004,9007199254740993,2024-01-02,2024-01-02 03:04:05,true,a b\n'
    "80331,=1+1,,,,,,c\n"
)
# Files with cells such as 3.10, whose text cannot be reproduced from the parsed value.
NONCANONICAL_CSVS = [
    'a,b,c,y\n3.10,"1,200.50",2024-01-02T03:00:00+01:00,x\n3.1,NA,2024-01-02T03:00:00Z,z\n1e1,n/a,,x\n',
    '"","a","b","y"\n"1",3.10,"red","x"\n"2",NA,NA,"z"\n"3",1e-04,"a ""b""","x"\n',
    'a;b;y\r\n3,10;"two\nlines";x\r\n1.000,5;;z\r\n;;z\r\n',
]
NONCANONICAL_ARFF = "@relation r\n@attribute a real\n@attribute y {x, z}\n@data\n3.10,x\n?,z\n1E1,x\n"
ARFF_SAMPLE = r"""% it's a comment
@RELATION 'a relation'
@ATTRIBUTE 'the size' NUMERIC % in cm
@attribute note string
@attribute day date "dd.MM.yyyy"
@attribute seen date
@attribute class {no, 'yes, 100%',
    "?"}

@DATA
1.5, 'it\'s\n{x}', 01.02.2024, 2024-01-02T03:04:05, no % why
?,"50%",?,?,'yes, 100%'
{0 2, 1 'a, b', 4 '?'}
{}
3 x ? ? no
"""
KEEL_SAMPLE = """@relation inconsistent
@attribute Class{positive,negative}
@attribute Area integer[7, 143993]
@attribute Half integer [0.0, 1]
@attribute Mass real [0.0, 3.0]
@inputs Area, Half, Mass
@output class
@data
negative , 18., 0.5, <null>
Positive,85.0,1,2
"""

RANDOM_TABLE_ROW_COUNT = 30
_SPECIAL_CHARACTERS = "ab ,;|\t\n'\"\\%{}?=@é東"
_VALUE_GENERATORS = [
    lambda rng: rng.randint(-(2**62), 2**62) >> rng.randrange(62),
    lambda rng: rng.choice([rng.random(), rng.gauss(0, 1) * 10 ** rng.randint(-30, 12), float("inf")]),
    lambda rng: rng.random() < 0.5,
    lambda rng: "w" + "".join(rng.choices(_SPECIAL_CHARACTERS, k=rng.randrange(6))) + rng.choice('w"\\'),
    lambda rng: f"0{rng.randrange(10**4)}",
    lambda rng: date(1800, 1, 1) + timedelta(rng.randrange(10**5)),
    lambda rng: datetime(1950, 1, 1) + timedelta(milliseconds=rng.randrange(1, 10**12)),
    lambda rng: time(rng.randrange(24), rng.randrange(60)),
]


def make_random_table(seed):
    """Return a table with 1 to 6 features of random types, about 20% missing values, and the target "y"."""
    rng = random.Random(seed)
    columns = {}
    for index, generate_value in enumerate(rng.choices(_VALUE_GENERATORS, k=rng.randint(1, 6))):
        name = f"c{index}{rng.choice(_SPECIAL_CHARACTERS)}c"
        columns[name] = [
            generate_value(rng) if row_index == 0 or rng.random() < 0.8 else None
            for row_index in range(RANDOM_TABLE_ROW_COUNT)
        ]
    return pl.DataFrame(columns | {"y": rng.choices(["yes", "no, not"], k=RANDOM_TABLE_ROW_COUNT)})


def write_ods(path, *rows):
    """Write an .ods file as LibreOffice does. A cell is raw XML, or a pair of attributes and displayed text."""
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    cell_template = "<table:table-cell {}><text:p>{}</text:p></table:table-cell>"
    row_contents = (
        "".join(cell if isinstance(cell, str) else cell_template.format(*cell) for cell in row) for row in rows
    )
    table = "".join(f"<table:table-row>{content}</table:table-row>" for content in row_contents)
    spreadsheet = f'<office:spreadsheet><table:table table:name="t">{table}</table:table></office:spreadsheet>'
    document = (
        f"<office:document-content {namespaces}><office:body>{spreadsheet}</office:body></office:document-content>"
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", document)
    return path
