"""Looking things up must not cost more as the log grows. Cost is counted in SQLite's own steps."""

from sqlalchemy import event

from tests.service.decisions.loans import APPROVED, DECLINED, FALLBACK, Desk, loan_model
from tests.support.api import body_of, serving


def test_a_search_costs_the_same_in_a_log_five_times_as_long(sqlite):
    with sqlite.database() as settings, serving(settings) as api:
        desk, quiet = Desk(api), Desk(api)
        desk.publish(loan_model())
        clerk = api.key("predict", "read", name="clerk")
        quiet.decide(APPROVED)
        first, _ = desk.decide_all([DECLINED, FALLBACK], clerk, references=["a", "b"], version=2)
        early = desk.get(desk.decide(APPROVED))["created_at"]
        busy = f"/v1/decisions?limit=5&model={desk.name}"
        filters = ["version=1", "version=2", "version=2&leaf=4", "version=1&reference=a"]
        filters += ["actor=clerk", "decision=decline", "decision=none", "fallback=true"]
        filters += ["actor=admin&decision=decline", f"until={early}", "order=oldest"]
        paths = [busy, *(f"{busy}&{each}" for each in filters), f"/v1/decisions/{first['id']}"]
        paths += [f"/v1/decisions?model={quiet.name}&decision=approve", "/v1/decisions?limit=5"]
        paths += ["/v1/audit/events", f"/v1/audit/events?model={desk.name}", "/v1/holds"]
        paths += ["/v1/audit/events?kind=refusal", "/v1/audit/events?actor=admin"]
        steps = []

        @event.listens_for(api.service.db.reader, "checkout")
        def count_steps(connection, *_):
            connection.set_progress_handler(lambda: steps.append(1), 10)

        def cost(path):
            steps.clear()
            body_of(api.get(path))
            return len(steps)

        desk.decide_all([APPROVED] * 2000)
        short = {path: cost(path) for path in paths}
        assert all(short.values())  # or the steps are not being counted
        desk.decide_all([APPROVED] * 8000)
        assert [path for path in paths if cost(path) > 1.5 * short[path]] == []
