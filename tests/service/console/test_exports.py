"""The export menu, and the page that chooses a version's SQL."""

import sqlite3
from contextlib import closing

import pytest

from tests.core.engines import Engine
from tests.support.api import body_of
from tests.support.credit import FRAME, POLICY

TABLE = FRAME.select("duration", "checking_status", "class")


@pytest.fixture(scope="module")
def home(api):
    given = {"dataset_id": api.upload(TABLE), "target": "class", "policy": POLICY}
    api.train("exported", **given, params={"pruning": "none", "max_depth": 2})
    api.train("exported", **given, params={"algorithm": "c4.5"})
    return "/console/models/exported"


def link_to(page, word):
    return next(each["href"] for each in page.having("href") if word in each["href"])


def test_the_menu_leads_to_sql_that_decides_as_the_service_does(api, visitor, home):
    first = visitor.open(f"{home}?version=1")
    assert "<TreeModel" in visitor.get(link_to(first, "format=pmml")).text
    page = visitor.open(link_to(first, "/sql") + "&dialect=sqlite")
    download = visitor.get(link_to(page, "format=sql"))
    assert download.headers["content-disposition"].endswith('exported-v1.sql"')

    rows = TABLE.drop("class").head(40)
    batch = {"rows": rows.to_dicts(), "version": 1}
    answers = body_of(api.post("/v1/models/exported/predict/batch", json=batch))["results"]
    with closing(sqlite3.connect(":memory:")) as connection:
        engine = Engine(connection)
        engine.store({"duration": "INTEGER", "checking_status": "TEXT"}, rows.rows())
        found = engine.fetch(f"SELECT {download.text} FROM asked")
    assert [decision for (decision,) in found] == [answer["decision"] for answer in answers]


def test_the_page_writes_what_the_route_does_or_says_why_it_cannot(api, visitor, home):
    page = visitor.open(f"{home}/sql?version=1&dialect=mysql&output=probability:good")
    params = {"format": "sql", "dialect": "mysql", "output": "probability", "of_class": "good"}
    served = api.get("/v1/models/exported/versions/1/export", params=params).text
    assert visitor.get(link_to(page, "format=sql")).text == served
    assert "`checking_status`" in served
    assert "that MySQL cannot run" in visitor.get(f"{home}/sql?version=2&dialect=mysql").text
