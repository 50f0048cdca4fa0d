"""The challenge job: in a worker, a challenger answers the recorded rows again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, insert, select

from whytree.core.data.encoding import EncodedTable
from whytree.core.data.features import text_of
from whytree.core.errors import DataError
from whytree.core.model.model import Model
from whytree.core.model.policy import Policy
from whytree.core.predict.table import Scores
from whytree.core.report.champion_challenger import FEWEST_ROWS, PairedTest, costs_incurred, prices
from whytree.core.thread_pool import ThreadPool
from whytree.service.jobs.run import Finish, JobResult, Run
from whytree.service.log import chain, search
from whytree.service.log.cases import Case, cases_of
from whytree.service.log.tables import records
from whytree.service.monitoring.aggregation import Answer, Tally, Target, add_outcomes
from whytree.service.monitoring.challenges import action_of
from whytree.service.monitoring.live_metrics import quality
from whytree.service.monitoring.outcomes import versions_predicting
from whytree.service.monitoring.tables import challenge_changes
from whytree.service.registry import baselines, listing
from whytree.service.registry import store as registry
from whytree.service.schemas.monitoring import (
    Challenge,
    ChallengeRequest,
    ChallengerTest,
    DecisionChange,
    Verdict,
)

STANDARD_ERRORS = 2  # that a gain must exceed to be a verdict


def challenge(run: Run) -> Finish:
    request = ChallengeRequest(**run.job.request)
    wanted = {"model": run.model, "kind": chain.DECISION, "version": request.version}
    equal = {name: value for name, value in wanted.items() if value is not None}
    criteria = search.Criteria(equal, since=request.since, until=request.until)
    with run.db.read() as conn:
        version = registry.find_version(conn, run.model, request.challenger)
        model, span = registry.load_model(conn, version), search.span_of(conn, criteria)
        test = _OutcomeTest(conn, run.model, version.version, model)
    progress = run.stage("scoring", 0.0, 1.0)
    transitions: Counter[tuple[str | None, str | None]] = Counter()
    changes: dict[int, Any] = {}  # by seq. One more than the limit shows that there are more
    rows = refused = 0
    for page in search.stream(run.db, criteria, cases_of):
        if not (cases := [case for case in page if case.record.content is not None]):
            continue
        answered = list(_answer_again(model, cases))
        rows, refused = rows + len(answered), refused + len(cases) - len(answered)
        test.add(answered)
        for case, answer in answered:
            if action_of(answer) != action_of(recorded := case.content["answer"]):
                transitions[recorded["decision"], answer["decision"]] += 1
                if case.record.seq > request.list_after and len(changes) <= request.limit:
                    changes[case.record.seq] = action_of(answer)
        progress((cases[-1].record.seq - span.start) / max(len(span), 1))

    listed = list(changes)[: request.limit]
    result = Challenge(
        challenger=version.version,
        rows=rows,
        refused=refused,
        changed=transitions.total(),
        transitions=[
            DecisionChange(recorded=before, challenger=after, rows=count)
            for (before, after), count in transitions.most_common(100)
        ],
        outcomes=test.result(),
        listed=len(listed),
        next=max(listed, default=request.list_after) if len(changes) > len(listed) else None,
    )

    def finish(conn: Connection) -> JobResult:
        unerased = records.c.seq.in_(listed), records.c.erased_by.is_(None)
        seqs = conn.scalars(select(records.c.seq).where(*unerased))
        if kept := [{"job_id": run.job.id, "seq": s, "challenger": changes[s]} for s in seqs]:
            conn.execute(insert(challenge_changes), kept)
        return JobResult(result.model_dump(mode="json"))

    return finish


class _OutcomeTest:
    """The champion and challenger test, in which the recorded answers are the champion."""

    def __init__(self, conn: Connection, name: str, version: int, model: Model) -> None:
        self._learned_up_to = baselines.outcomes_as_of(conn, name, version)
        summaries = listing.summaries_by_version(conn, name)
        self._comparable = versions_predicting(summaries, model.target, model.classes is None)
        own = Target.of(model, baselines.load(conn, name, version))
        theirs = [text_of(c) for each in self._comparable.values() for c in each.classes or ()]
        self._target = own._replace(
            classes=own.classes and [*dict.fromkeys([*own.classes, *theirs])]
        )
        self._recorded, self._challenger, self._test = Tally(), Tally(), PairedTest()
        self._learned_from = self._wins = self._defeats = 0
        self._costs, self._cost_test = model.effective_policy.costs, PairedTest()

    def add(self, answered: Sequence[tuple[Case, Answer]]) -> None:
        """Use the outcomes of the challenger's own target that it was not trained on."""
        known = [(c, a) for c, a in answered if c.outcomes and c.record.version in self._comparable]
        fair = [(c, a, c.outcome) for c, a in known if c.outcomes[0].seq > self._learned_up_to]
        self._learned_from += len(known) - len(fair)
        if not fair:
            return
        recorded = [(case.content["answer"], outcome) for case, _, outcome in fair]
        old_loss, old_miss = add_outcomes(self._recorded, self._target, recorded)
        new_loss, new_miss = add_outcomes(self._challenger, self._target, [f[1:] for f in fair])
        self._test.add(old_loss, new_loss)
        self._wins += int(np.sum(new_miss < old_miss))
        self._defeats += int(np.sum(new_miss > old_miss))
        if not all(map(self._is_priced, {case.record.version for case, _, _ in fair})):
            self._costs = None
        if self._costs:
            actual = [text_of(outcome) for _, outcome in recorded]
            old, new = [a["decision"] for a, _ in recorded], [a["decision"] for _, a, _ in fair]
            old_cost, new_cost = (costs_incurred(self._costs, actual, d) for d in (old, new))
            self._cost_test.add(old_cost, new_cost)

    def _is_priced(self, version: int) -> bool:
        own = self._comparable[version]
        return self._costs is not None and prices(self._costs, own.policy or Policy(), own.classes)

    def result(self) -> ChallengerTest:
        test = self._cost_test if self._costs else self._test
        is_enough, classes = test.rows >= FEWEST_ROWS, self._target.classes
        verdict: Verdict = "no_difference" if is_enough else "not_enough_data"
        if is_enough and test.is_significant(STANDARD_ERRORS):
            verdict = "challenger_better" if test.gain > 0 else "recorded_better"
        return ChallengerTest(
            count=test.rows,
            learned_from=self._learned_from,
            only_recorded_right=self._defeats,
            only_challenger_right=self._wins,
            verdict=verdict,
            recorded=quality(self._target, self._recorded),
            challenger=quality(self._target, self._challenger),
            loss="cost" if self._costs else "log_loss" if classes else "squared_error",
            recorded_loss=test.champion.mean if is_enough else None,
            challenger_loss=test.challenger.mean if is_enough else None,
            gain=test.gain if is_enough else None,
            standard_error=test.standard_error if is_enough else None,
        )


def _answer_again(model: Model, cases: Sequence[Case]) -> Iterator[tuple[Case, Answer]]:
    """The model's answer for each row that it accepts, with the fields that monitoring reads."""
    features, accepted, codes = model.inputs.features, [], []
    for case in cases:
        try:
            values, _ = model.pipeline.read(case.content["row"])
        except DataError:
            continue
        accepted.append(case)
        codes.append([f.encode(value) for f, value in zip(features, values, strict=True)])
    if not accepted:
        return
    table = EncodedTable(list(np.array(codes).T.copy()), len(accepted))
    scores = Scores.of_inputs(model, table, ThreadPool(1))
    names = [text_of(label) for label in model.classes or ()]
    columns = scores.decisions.tolist(), scores.predictions.tolist(), scores.values.tolist()
    leaves = [None] * len(accepted) if scores.nodes is None else scores.nodes.tolist()
    for case, leaf, decision, prediction, shares in zip(accepted, leaves, *columns, strict=True):
        answer = {"decision": decision, "prediction": prediction, "leaf": leaf}
        answer["probabilities"] = dict(zip(names, shares, strict=True)) if names else None
        yield case, answer
