"""`Idempotency-Key`: one request, however often it is sent, makes one record."""

from concurrent.futures import ThreadPoolExecutor

from tests.service.decisions.loans import APPROVED, DECLINED, REFUSED, Desk, ids, loan_model, retry
from tests.support.api import body_of, refusal, serving
from whytree.service.compliance.verification import verify_database


def test_concurrent_retries_on_two_replicas_record_one_decision(desk):
    with serving(desk.api.service.settings) as replica, ThreadPoolExecutor(8) as pool:

        def send(number):
            api, body = (desk.api, replica)[number % 2], {"row": DECLINED}
            return api.post(f"{desk.path}/predict", json=body, headers=retry(f"k{number // 8}"))

        responses = list(pool.map(send, range(32)))

    assert {response.status_code for response in responses} == {200}
    assert len({response.content for response in responses}) == len(desk.search()) == 4
    assert sum("idempotent-replayed" not in response.headers for response in responses) == 4


def test_a_retry_outlasts_a_promotion_and_a_suspension(desk):
    first = desk.decide(DECLINED, retry("k"), reference="case")
    desk.publish(loan_model(threshold=70.5))
    desk.promote(2)
    reordered = dict(reversed(DECLINED.items()))
    assert desk.decide(reordered, retry("k"), reference="case") == first

    body_of(desk.api.post(f"{desk.path}/suspend"))
    assert desk.decide(DECLINED, retry("k"), reference="case") == first
    refusal(desk.post(DECLINED, retry("new")), 409, "model_suspended")


def test_the_same_key_with_another_request_is_refused(desk):
    row = {"debt": 1, "home": "own"}
    first = desk.decide(row, retry("k"))
    for response in (
        desk.post(DECLINED, retry("k")),
        desk.post({**row, "debt": True}, retry("k")),
        desk.post(row, retry("k"), reference="case"),
        desk.post(row, retry("k"), version=1),
        desk.post_batch([row], retry("k")),
    ):
        refusal(response, 422, "idempotency_key_reused")
    assert ids(desk.search()) == [first["id"]]
    assert desk.events(kind="refusal") == []


def test_a_key_belongs_to_one_caller_and_one_model(desk):
    other_caller = desk.api.key("predict") | retry("k")
    answers = [
        desk.decide(headers=retry("k")),
        desk.decide(headers=other_caller),
        Desk(desk.api).decide(headers=retry("k")),
    ]
    assert len(set(ids(answers))) == 3


def test_a_batch_is_retried_whole_with_its_refusals(desk):
    rows = [REFUSED, APPROVED, DECLINED]
    first = desk.post_batch(rows, retry("k"))
    desk.decide()

    assert desk.post_batch(rows, retry("k")).content == first.content
    refusal(desk.post_batch(rows[:2], retry("k")), 422, "idempotency_key_reused")
    refusal(desk.post_batch([*rows[:2], APPROVED], retry("k")), 422, "idempotency_key_reused")
    assert (len(desk.search()), len(desk.events(kind="refusal"))) == (3, 1)


def test_a_refused_row_can_be_mended_under_the_same_key(desk):
    assert desk.post(REFUSED, retry("k")).status_code == 422
    assert desk.decide(APPROVED, retry("k"))["decision"] == "approve"


def test_an_override_that_repeats_the_latest_adds_nothing(desk):
    decision = desk.decide()
    with ThreadPoolExecutor(4) as pool:
        first, *repeats = pool.map(lambda _: body_of(desk.override(decision), 201), range(4))
    assert repeats == [first] * 3

    agreed = body_of(desk.override(decision, headers=desk.api.key("review")), 201)
    reversal = body_of(desk.override(decision, to="decline"), 201)
    restored = body_of(desk.override(decision), 201)
    assert desk.get(decision)["overrides"] == [first, agreed, reversal, restored]


def test_a_late_retry_with_a_key_does_not_undo_a_later_override(desk):
    decision, other = desk.decide(headers=retry("k")), desk.decide()
    first = body_of(desk.override(decision, headers=retry("k")), 201)
    later = body_of(desk.override(decision, to="decline"), 201)

    assert body_of(desk.override(decision, headers=retry("k")), 201) == first
    refusal(desk.override(decision, "Another reason", retry("k")), 422, "idempotency_key_reused")
    refusal(desk.override(decision, headers=retry("k" * 256)), 422, "invalid_request")
    assert desk.get(decision)["overrides"] == [first, later]
    assert body_of(desk.override(other, headers=retry("k")), 201)["id"] != first["id"]
    assert verify_database(desk.api.service.db).ok
