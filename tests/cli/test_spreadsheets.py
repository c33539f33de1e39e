"""A CSV is a batch. The forms here are typed after what each program exports."""

import codecs
import gzip
from datetime import date, datetime, time
from decimal import Decimal
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field, TypeAdapter, create_model

from agentq import Agent
from agentq.cli import inputs
from agentq.cli.exits import Stop
from agentq.cli.options import DecimalMark


class Address(BaseModel):
    city: str
    zip: str = ""


class Order(BaseModel):
    sku: str
    units: int
    price: float = 0
    is_rush: bool = False
    note: str | None = None
    ship_to: Address | None = None


PROMPT = Agent("chat").graph.start.input.annotation


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Gives each item's value under its key, as `submit` would send them."""
    monkeypatch.chdir(tmp_path)

    def values(data, kind=Order, name="jobs.csv", **hints):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        schema = TypeAdapter(kind).json_schema()
        items = inputs.keyed(inputs.read(name, None, schema, inputs.Hints(**hints)), hints.get("key"))
        for item in items.values():
            item.check(schema)
        return {key: item.value for key, item in items.items()}

    return values


def column(read, kind, *cells, separator=",", **hints):
    text = "".join(f'"{cell}"{separator}x\n' for cell in cells)
    found = read(f"cell{separator}other\n{text}", create_model("Row", cell=kind, other=str), **hints)
    return [row["cell"] for row in found.values()]


ORDERS = {
    "0": {"sku": "007", "units": 1, "price": 9.5, "is_rush": True, "note": 'Größe "M"; soon,\nplease'},
    "1": {"sku": "B2", "units": 1200, "is_rush": False},
}
HEADER, NOTE = "sku,units,price,is_rush,note\n", '"Größe ""M""; soon,\nplease"'
FIRST, SECOND = f"007,1,9.5,TRUE,{NOTE}\n", "B2,1200,,FALSE,\n"
PLAIN = HEADER + FIRST + SECOND
GERMAN = f"sku;units;price;is_rush;note\n007;1;9,50;WAHR;{NOTE}\nB2;1200;;FALSCH;\n"
TABS = f"sku\tunits\tprice\tis_rush\tnote\n007\t1\t9.5\tTRUE\t{NOTE}\nB2\t1200\t\tFALSE\t\n"
SAVED = {
    "Sheets": PLAIN.replace("\n", "\r\n").rstrip(),
    "Excel's CSV UTF-8": codecs.BOM_UTF8 + PLAIN.replace("\n", "\r\n").encode(),
    "Excel's Macintosh line ends": PLAIN.replace("\n", "\r"),
    "Excel's Unicode text": TABS.encode("utf-16"),
    "Excel in German": GERMAN,
    "a declared separator": f"sep=;\n{GERMAN}",
    "Numbers, with the table's name": f"Orders: Table 1\n{PLAIN}",
    "a title and a gap": f"Orders,,,,\n,,,,\n{PLAIN}",
    "LibreOffice, quoting all text": f'"sku","units","price","is_rush","note"\n"007",1,9.5,TRUE,{NOTE}\n{SECOND}',
    "empty rows and columns": f"{HEADER[:-1]},,\n{FIRST[:-1]},,\n\n,,,,,,\n{SECOND[:-1]},,\n,,,,,,\n , ,\n",
    "a short row": f"{HEADER}{FIRST}B2,1200,,FALSE\n",
    "headings for people": f"SKU ,Units\u00a0,Price,Is rush,NOTE\n{FIRST}{SECOND}",
    "typed with spaces": f"sku, units, price, is_rush, note\n007, 1, 9.5, true, {NOTE}\nB2 , 1200, , no,\n",
    "joined files": f"\ufeff{HEADER}{FIRST}\ufeff{HEADER}{SECOND}",
    "guarded zeros and thousands": f'{HEADER}="007",1.00,9.5,1,{NOTE}\nB2,"1,200",,0,\n',
    "pandas' index": f",{HEADER}0,{FIRST}1,{SECOND}",
}


@pytest.mark.parametrize("name", ["jobs.csv", "jobs.txt"])
@pytest.mark.parametrize("form", SAVED)
def test_an_export_gives_the_same_items_as_a_clean_file(read, form, name):
    assert read(SAVED[form], name=name) == ORDERS


def test_a_legacy_encoding_is_read_once_it_is_named(read):
    with pytest.raises(Stop, match=r"line 2: this is not UTF-8.*--encoding windows-1252"):
        read(GERMAN.encode("cp1252"))
    with pytest.raises(Stop, match="which is no encoding"):
        read(GERMAN.encode("cp1252"), encoding="excel")
    with pytest.raises(Stop, match="cannot be read as ascii"):
        read(GERMAN.encode("cp1252"), encoding="ascii")

    assert read(GERMAN.encode("cp1252"), encoding="windows-1252") == ORDERS


@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        (
            str,
            ["007", "TRUE", "1,5", " padded ", "[1]", "null", ""],
            ["007", "TRUE", "1,5", " padded ", "[1]", "null", ""],
        ),
        (int, ["007", " -3 ", "4.0", "12345678901234567890"], [7, -3, 4, 12345678901234567890]),
        (int, ["1.234.567", "1.000"], [1234567, 1000]),
        (int | None, ["", "1"], [None, 1]),
        (float, ["1.250", "1E-05", ".5"], [1.25, 0.00001, 0.5]),
        (float, ["1,250", "2,5", "1\u202f000,5"], [1.25, 2.5, 1000.5]),
        (float, ["1,250", "1,000.5"], [1250, 1000.5]),
        (Decimal, ["0,10", "1.234,56"], ["0.10", "1234.56"]),
        (int | bool, ["1", "TRUE"], [1, True]),
        (Literal["low", "high", 3], ["High ", "3"], ["high", 3]),
        (list[int], ["[1, 2]"], [[1, 2]]),
        (date, ["2030-01-31", "31.01.2030", "2030/1/31", "2030-01-31 00:00:00"], ["2030-01-31"] * 4),
        (date, ["1/2/2030", "1/31/2030"], ["2030-01-02", "2030-01-31"]),
        (date, ["1/2/2030", "31/1/2030"], ["2030-02-01", "2030-01-31"]),
        (datetime, ["1/31/2030 2:05 PM", "2030-01-31T09:00Z"], ["2030-01-31T14:05:00", "2030-01-31T09:00:00+00:00"]),
        (Any, ["007", ""], ["007", None]),
    ],
)
def test_a_cell_takes_the_type_of_its_field(read, kind, cells, values):
    assert repr(column(read, kind, *cells)) == repr(values)


@pytest.mark.parametrize(
    ("kind", "cells", "message"),
    [
        (float, ["1", "1,250"], "row 3, column 'cell': '1,250' could be 1250 or 1.25. Name the decimal mark"),
        (int, ["1.000"], "could be 1 or 1000"),
        (float, ["1.5", "2,5"], "row 3, column 'cell': '2,5' is not a number such as 1234.5"),
        (float, ["1,5", "12%"], "row 3, column 'cell': '12%' is not a number"),
        (float, ["NaN"], "is not a number"),
        (float, ["#DIV/0!"], "is not a number"),
        (int, ["2.5"], "is not a whole number"),
        (int, ["4.00638E+12"], "may have lost digits"),
        (int, [""], "row 2: input.cell: 'cell' is a required property"),
        (bool, ["maybe"], "is not TRUE or FALSE"),
        (date, ["01/02/2030"], "could be 2030-02-01 or 2030-01-02. Format the column as YYYY-MM-DD"),
        (date, ["47514"], "is not a date"),
        (date, ["1/31/30"], "is not a date"),
        (list[str], ["a, b"], 'must be JSON, as in ["a", "b"]'),
        (list[int], ["[1,"], "this is not valid JSON"),
        (Literal["low", "high"], ["hihg"], "is not one of"),
    ],
)
def test_a_cell_that_is_wrong_or_ambiguous_is_named(read, kind, cells, message):
    with pytest.raises(Stop) as refused:
        column(read, kind, *cells)

    assert message in str(refused.value)


def test_the_decimal_mark_can_be_named(read):
    with pytest.raises(Stop, match="could be"):
        column(read, float, "1.250", separator=";")

    assert column(read, float, "1.250", separator=";", decimal=DecimalMark.POINT) == [1.25]
    assert column(read, float, "1.250", decimal=DecimalMark.COMMA) == [1250]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sku,units,SKU\nA,1,B\n", "columns 1 ('sku') and 3 ('SKU') name the same thing"),
        ("sku,units,ship_to,ship_to.city\nA,1,,\n", "name the same thing"),
        ("A1,1\nB2,2\n", "It has ['A1', '1'], and lacks ['sku', 'units']"),
        ("sku,units,prise\nA,1,2\n", "no field 'prise'. Rename it to 'price'"),
        ('sku,units,note\nA,1,"a\nb"\nB,2,soon, please\n', "row 3 (line 4) has 4 cells, and the header names 3"),
        ('sku,units,note\nA,1,"soon\nB,2,\n', "row 2: a cell's opening quote is not closed"),
        ("sku,units\nA,1\nB,2\nTotal,3\n", "row 4 is a row of totals"),
        ("sku,units\n,\n", "has a header and no rows"),
        (",,\n,,\n", "lacks ['sku', 'units']"),
        ('"sku,units\nA,1\n', "jobs.csv"),
    ],
)
def test_a_table_that_cannot_be_read_rightly_is_refused_with_the_cause(read, text, message):
    with pytest.raises(Stop) as refused:
        read(text)

    assert message in str(refused.value)


def test_a_dotted_heading_or_json_fills_a_nested_field(read):
    oslo = {"sku": "A", "units": 1, "ship_to": {"city": "Oslo", "zip": "0150"}}

    assert read("sku,units,ship_to.city,Ship to.ZIP\nA,1,Oslo,0150\nB,2,,\n") == {
        "0": oslo,
        "1": {"sku": "B", "units": 2},
    }
    assert read('sku,units,ship_to\nA,1,"{""city"": ""Oslo"", ""zip"": ""0150""}"\n') == {"0": oslo}


def test_an_item_may_be_called_total(read):
    assert read("sku,units\nA,1\nTotal,7\n")["1"] == {"sku": "Total", "units": 7}


def test_a_mapping_takes_every_column(read):
    assert read("a;b c\n1;2\n", dict[str, int]) == {"0": {"a": 1, "b c": 2}}
    assert read("a,b\n1,x\n", Any) == {"0": {"a": "1", "b": "x"}}


def test_a_key_column_need_not_be_a_field_and_what_is_left_out_is_told(read, capsys):
    found = read("Orders\nRef,sku,units,owner\n007,A,1,Ann\n", key="ref")

    assert found == {"007": {"sku": "A", "units": 1}}
    assert capsys.readouterr().err.splitlines() == [
        "jobs.csv, row 2 is the header. Left out what is above it.",
        "jobs.csv: left out 'owner', for which the input has no field.",
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("7,A,1\n7,B,1", "row 3: the key '7' is already that of jobs.csv, row 2"), (",A,1", "row 2: --key")],
)
def test_every_row_needs_a_key_of_its_own(read, rows, message):
    with pytest.raises(Stop, match=message):
        read(f"ref,sku,units\n{rows}", key="ref")


@pytest.mark.parametrize(
    ("text", "hints"),
    [
        ('prompt\r\n"Hello, shop"\r\n"Dear shop;\r\nit broke."\r\n', {}),
        ('Question\nHello, shop\n"Dear shop;\nit broke."\n', {}),
        ('prompt,,\n"Hello, shop",,\n"Dear shop;\nit broke.",,\n,,\n', {}),
        ('id;body\n0;Hello, shop\n1;"Dear shop;\nit broke."\n', {"key": "id"}),
        ('from,body\nAnn,"Hello, shop"\nBo,"Dear shop;\nit broke."\n', {"column": "body"}),
    ],
)
def test_an_agent_that_takes_text_gets_one_cell_of_each_row(read, text, hints):
    assert read(text, PROMPT, **hints) == {"0": "Hello, shop", "1": "Dear shop;\nit broke."}


@pytest.mark.parametrize("text", ["one\ntwo\n", "one\nquestion\ntwo\n", "prompt,context\na,b\n"])
def test_neither_a_first_prompt_nor_a_second_column_is_dropped(read, text):
    with pytest.raises(Stop, match=r"choose the column with --column NAME\. If not, begin the file"):
        read(text, PROMPT)


def test_a_file_with_only_a_separator_has_no_rows(read):
    with pytest.raises(Stop, match="no rows"):
        read("sep=;\n", Any)


def test_a_row_with_no_prompt_is_refused(read):
    with pytest.raises(Stop, match="row 3, column 'prompt' is empty"):
        read("id,prompt\n1,a\n2,\n", PROMPT, key="id")


def test_a_cell_may_be_as_long_as_any_input(read):
    assert read(f"prompt\n{'a' * 500_000}\n", PROMPT) == {"0": "a" * 500_000}


@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_unicode_file_is_not_garbled_by_an_encoding_that_was_named_for_others(read, saved):
    with pytest.raises(Stop, match="is Unicode text, which windows-1252 would garble"):
        read("sku,units\nGröße,1\n".encode(saved), encoding="windows-1252")


@pytest.mark.parametrize(
    ("data", "kind"),
    [(b"%PDF-1.4\n1 0 obj", "application/pdf"), (gzip.compress(b"sku\n", mtime=0), "application/gzip")],
)
def test_a_file_that_is_not_text_is_refused_with_its_type(read, data, kind):
    with pytest.raises(Stop, match=f"is {kind}, and an input is text"):
        read(data)


def test_a_time_of_day_is_read_as_spreadsheets_write_it(read):
    cells = ("9:05", "9:05 PM", "12:00:30 AM", "09:05:00+01:00")

    assert column(read, time, *cells) == ["09:05:00", "21:05:00", "00:00:30", "09:05:00+01:00"]
    with pytest.raises(Stop, match=r"row 2, column 'cell': '12\.5' is not a time"):
        column(read, time, "12.5")


class Refund(BaseModel):
    kind: Literal["refund"]
    ref: int
    reason: str


class Question(BaseModel):
    kind: Literal["question", "complaint"]
    ref: str


@pytest.mark.parametrize("kind", [Refund | Question, Annotated[Refund | Question, Field(discriminator="kind")]])
def test_a_rows_tag_says_which_member_of_a_union_gives_its_cells_their_types(read, kind):
    assert list(read("kind,ref,reason\nRefund,7,\ncomplaint,007,\n", kind).values()) == [
        {"kind": "refund", "ref": 7, "reason": ""},
        {"kind": "complaint", "ref": "007"},
    ]
    with pytest.raises(Stop, match="row 2, column 'ref': 'x' is not a number"):
        read("kind,ref,reason\nrefund,x,late\n", kind)


def test_without_a_tag_the_cells_that_a_row_fills_say_which_member_it_is(read):
    kind = create_model("Sale", ref=int, units=int) | create_model("Note", ref=str, text=str)

    assert list(read("ref,units,text\n7,2,\n007,,hi\n", kind).values()) == [
        {"ref": 7, "units": 2},
        {"ref": "007", "text": "hi"},
    ]
