import json
import sqlite3
import threading
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from types import SimpleNamespace
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel

from agentq import Agent, Context, Document, Image, tool
from agentq.testing import ScriptedModel, call
from agentq.tools import results
from tests.support import graphs
from tests.tools.calling import results_of

PICTURE, PAPER = Image(url="https://example.com/a.png"), Document.from_bytes(b"Terms.", "text/plain")
TABLE = pd.DataFrame({"sold": [1, 2], "shipped": pd.to_datetime(["2026-01-01", None])})


class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)


class Unprintable:
    def __str__(self):
        raise RuntimeError


class Report(BaseModel):
    body: Any


@dataclass
class Page:
    shot: Image


def looped():
    items = [1]
    items.append(items)
    return items


def row():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute("select 7 as stock").fetchone()


def tangled():
    crowd = [Plain() for _ in range(30)]
    for member in crowd:
        member.knows = crowd[:]
    return crowd[0]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"total": TABLE["sold"].sum(), np.int64(2): np.bool_(True)}, {"total": 3, "2": True}),
        (TABLE, [{"sold": 1, "shipped": "2026-01-01T00:00:00"}, {"sold": 2, "shipped": None}]),
        (TABLE.to_dict("records")[1], {"sold": 2, "shipped": None}),
        (TABLE.set_index("sold").iloc[1:], [{"sold": 2, "shipped": None}]),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {"columns": ["a", "a"], "rows": [[1, 2]]}),
        (pd.Series([1, None], dtype="Int64"), [1, None]),
        (pd.Series([1, 2], index=["a", "b"]), {"a": 1, "b": 2}),
        (pd.Series([1, 2], index=["a", "a"]), [["a", 1], ["a", 2]]),
        (pd.DataFrame({"a": [1], "b": [2], "n": [3]}).groupby(["a", "b"]).sum(), [{"a": 1, "b": 2, "n": 3}]),
        ([TABLE.columns, TABLE.dtypes["sold"], pd.Period("2026-01")], [["sold", "shipped"], "int64", "2026-01"]),
        (np.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
        ([np.float64("nan"), np.float32(0.5), np.longdouble(2)], ["NaN", 0.5, "2.0"]),
        (np.array(["2026-01-01"], dtype="datetime64[ns]"), ["2026-01-01T00:00:00.000000000"]),
        (Report(body=np.int64(1)), {"body": 1}),
        ([b"text", b"\xff\x00"], ["text", "/wA="]),
        ({"a\ud800": ["b\udfff\x00"]}, {"a?": ["b?\x00"]}),
        ([range(2), {"a": 1}.values(), map(str, [1]), Decimal("1.10")], [[0, 1], [1], ["1"], "1.10"]),
        (Plain(name="Ann", _token="secret", at=SimpleNamespace(x=1)), {"name": "Ann", "at": {"x": 1}}),
        ([object(), Unprintable(), KeyError("sku")], ["<object>", "<Unprintable>", "'sku'"]),
        (row(), {"stock": 7}),
        (ElementTree.fromstring("<a>1<b>2</b></a>").findall("b"), ["<b>2</b>"]),
        (looped(), [1, "..."]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_result_has_a_json_form(value, expected):
    assert json.loads(results.success(call("any"), value).text) == expected


def test_an_object_that_a_notebook_would_show_as_a_picture_is_sent_as_one():
    class Chart:
        def _repr_png_(self):
            return png

    png = b"\x89PNG\r\n\x1a\n"
    result = results.success(call("any"), {"chart": Chart()})

    assert (result.text, result.media) == ('{"chart":"[attachment 1: image]"}', [Image.from_bytes(png, "image/png")])


def test_objects_that_all_refer_to_each_other_are_each_written_once():
    assert results.success(call("any"), tangled()).text.count("knows") == 30


@pytest.mark.parametrize(
    ("value", "text", "media"),
    [
        (["See:", PICTURE], "See:", [PICTURE]),
        ({"chart": PICTURE, "n": 1}, '{"chart":"[attachment 1: image]","n":1}', [PICTURE]),
        ([PAPER, [[PICTURE]]], '[["[attachment 2: image]"]]', [PAPER, PICTURE]),
        (Report(body=Page(PICTURE)), '{"body":{"shot":"[attachment 1: image]"}}', [PICTURE]),
        (Plain(terms=PAPER), '{"terms":"[attachment 1: document]"}', [PAPER]),
        ({"type": "image", "url": "a"}, '{"type":"image","url":"a"}', []),
    ],
)
def test_media_is_sent_as_media_wherever_it_sits(value, text, media):
    result = results.success(call("any"), value)

    assert (result.text, result.media) == (text, media)


def test_hard_results_reach_the_model_from_one_run_of_the_tool(start, api):
    values, ran = [TABLE, "a\x00b\x01\ud800", looped(), {"terms": [PAPER]}], []

    @tool(retries=2)
    def give(index: int):
        ran.append(index)
        return values[index]

    model = api(ScriptedModel([call(give, index=index) for index in range(4)], "Done.")).claude()
    given = graphs.results(start(None, "Go.", tools=[give], model=model))

    assert (sorted(ran), [result.is_error for result in given]) == ([0, 1, 2, 3], [False] * 4)
    assert (given[1].text, given[3].media) == ("a\x00b\x01?", [PAPER])


@pytest.mark.parametrize("stalls", [False, True])
def test_a_result_that_fails_or_stalls_as_it_is_read_does_not_run_its_tool_again(start, stalls):
    ran, release = [], threading.Event()

    @tool(retries=2, timeout=1)
    def charge():
        ran.append(1)
        return {"receipts": map(lambda _: release.wait(60) if stalls else 1 / 0, [1])}  # noqa: C417

    (result,) = results_of(start, [charge], call(charge))
    release.set()

    assert (ran, result.is_error) == ([1], True)
    assert result.text.startswith("The call ran to its end, so do not repeat it")


def test_an_image_that_a_child_agent_gives_is_sent_as_an_image(start):
    def shoot(ctx: Context, text: str) -> Page:
        return Page(PICTURE)

    (result,) = results_of(start, [Agent("camera", strategy=shoot).as_tool()], call("camera", input=""))

    assert (result.text, result.media) == ('{"shot":"[attachment 1: image]"}', [PICTURE])
