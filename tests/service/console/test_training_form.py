"""From a file to a job, without typing what the table already says."""

import httpx

from tests.service.console.browsing import Page, Visitor
from tests.support.api import body_of
from tests.support.credit import FRAME

TABLE = b"queue,amount,fee,paid\n1,10,5%,yes\n2,dunno,6%,no\n1,some,7%,no\n"


def uploaded(visitor, name="March loans.csv"):
    address = visitor.open("/console/datasets").form("datasets")[0]
    return Page(visitor.post(address, files={"file": (name, TABLE)}))


def columns_of(api, page):
    dataset = body_of(api.get(f"/v1/datasets/{page.response.url.path.split('/')[-1]}"))
    return {column["name"]: column for column in dataset["columns"]}


def test_only_a_name_that_was_typed_is_one_that_a_schedule_would_find(api, visitor):
    def named_april():
        return len(body_of(api.get("/v1/datasets", params={"name": "April.csv"}))["items"])

    page = uploaded(visitor, "April.csv")
    assert "April.csv · 2" in visitor.open("/console/datasets").text
    assert named_april() == 0
    page = visitor.submit(page, "types", column="0", type="category", name="April.csv")
    visitor.submit(page, "types", column="0", type="number")
    assert named_april() == 1


def test_the_target_s_classes_are_offered_to_a_key_that_may_read_them(api, visitor):
    address = httpx.URL(uploaded(visitor).response.url, params={"target": 3})
    page = visitor.open(address)
    assert "Adverse class None no yes" in page.text
    fields = {"model": "offered", "adverse_class": "no", "approve_up_to": "7%"}
    waiting = visitor.submit(page, address.path, **fields)
    (job,) = body_of(api.get("/v1/jobs", params={"model": "offered"}))["items"]
    assert job["request"]["recipe"]["policy"]["bands"][0]["up_to"] == 0.07
    visitor.submit(waiting, "cancel")
    with Visitor(api) as trainer:
        trainer.sign_in(api.key("train"))
        assert "no yes" not in trainer.open(address).text
        trainer.submit(trainer.open(address), "types", 403, column="1", type="number")


def test_a_type_is_changed_without_uploading_again(api, visitor):
    page = uploaded(visitor)
    before = columns_of(api, page)
    assert "dunno" in visitor.submit(page, "types", 422, column="1", type="number").text
    assert "not stored as" in visitor.submit(page, "types", 422, column="2", type="category").text
    page = visitor.submit(page, "types", column="1", type="number", missing="dunno, some")
    page = visitor.submit(page, "types", column="0", type="category")
    after = columns_of(api, page)
    assert [each["type"] for each in after.values()][:2] == ["category", "number"]
    assert after["amount"]["reading"]["missing"] == ["dunno", "some"]
    assert (after["fee"], "March loans.csv" in page.text) == (before["fee"], True)


def test_a_notice_names_its_column(visitor):
    address = visitor.open("/console/datasets").form("datasets")[0]
    page = Page(visitor.post(address, files={"file": b",paid\n1,yes\n2,no\n"}))
    assert ": This column has no name" in page.text


def test_retraining_ignores_one_more_column(api, visitor):
    frame = FRAME.select("duration", "age", "housing", "job", "class").head(60)
    api.train("fewer", dataset_id=api.upload(frame), target="class", ignore=["age", "job"])
    page = visitor.open(f"/console/datasets/{api.upload(frame.drop('job'))}?model=fewer")
    visitor.submit(page, "retrain", ignore2="on")
    api.run_jobs()
    version = body_of(api.get("/v1/models/fewer/versions/2"))
    assert version["recipe"]["ignore"] == ["age", "housing"]
