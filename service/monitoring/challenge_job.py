"""The challenge job: another version answers the recorded rows, in a worker."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from sqlalchemy import Connection, insert, select

from whytree.core.data.encoding import EncodedTable
from whytree.core.data.features import text_of
from whytree.core.errors import DataError
from whytree.core.model.model import Model
from whytree.core.predict.table import Scores
from whytree.core.thread_pool import ThreadPool
from whytree.service.jobs.run import Finish, JobResult, Run
from whytree.service.log import chain, search
from whytree.service.log.cases import Case, cases_of
from whytree.service.log.tables import records
from whytree.service.monitoring.aggregation import scorecard_for
from whytree.service.monitoring.challenges import action_of
from whytree.service.monitoring.live_metrics import ALL, FEWEST_OUTCOMES, Guess, Scorecard
from whytree.service.monitoring.outcomes import versions_predicting
from whytree.service.monitoring.tables import challenge_changes
from whytree.service.monitoring.tally import Spread, Tally
from whytree.service.registry import baselines
from whytree.service.registry import store as registry
from whytree.service.schemas.monitoring import Challenge, ChallengeRequest, DecisionChange, Duel

STANDARD_ERRORS = 2  # that a gain must exceed to be a verdict
ROUNDING = 1e-9  # of a loss: a smaller gain is no gain


def challenge(run: Run) -> Finish:
    request = ChallengeRequest(**run.job.request)
    wanted = {"model": run.model, "kind": chain.DECISION, "version": request.version}
    equal = {name: value for name, value in wanted.items() if value is not None}
    criteria = search.Criteria(equal, since=request.since, until=request.until)
    with run.db.read() as conn:
        bout, span = Bout(conn, run.model, request), search.span_of(conn, criteria)
    progress = run.stage("scoring", 0.0, 1.0)
    for page in search.stream(run.db, criteria, cases_of):
        if cases := [case for case in page if case.record.content is not None]:
            bout.add(cases)
            progress((cases[-1].record.seq - span.start) / max(len(span), 1))

    def finish(conn: Connection) -> JobResult:
        unerased = records.c.seq.in_(list(bout.listed)), records.c.erased_by.is_(None)
        rows = [
            {"job_id": run.job.id, "seq": seq, "challenger": bout.listed[seq]}
            for seq in conn.scalars(select(records.c.seq).where(*unerased))
        ]
        if rows:
            conn.execute(insert(challenge_changes), rows)
        return JobResult(bout.result().model_dump(mode="json"))

    return finish


class Bout:
    """Has the challenger answer recorded rows, and counts the decisions that it would change."""

    def __init__(self, conn: Connection, name: str, request: ChallengeRequest) -> None:
        version = registry.find_version(conn, name, request.challenger)
        self._request, self._version = request, version.version
        self._model = registry.load_model(conn, version)
        self._referee = Referee(conn, name, version.version, self._model)
        self._rows = self._refused = 0
        self._transitions: Counter[tuple[str | None, str | None]] = Counter()
        self._has_more = False
        self.listed: dict[int, Any] = {}

    def add(self, cases: Sequence[Case]) -> None:
        answered = list(_answers(self._model, cases))
        self._rows += len(answered)
        self._refused += len(cases) - len(answered)
        for case, decision, guess in answered:
            recorded = case.content["answer"]
            action = action_of({"decision": decision, "prediction": guess.prediction})
            if action != action_of(recorded):
                self._transitions[recorded["decision"], decision] += 1
                self._list(case.record.seq, action)
            if case.outcomes:
                self._referee.add(case, guess)

    def result(self) -> Challenge:
        return Challenge(
            challenger=self._version,
            rows=self._rows,
            refused=self._refused,
            changed=self._transitions.total(),
            transitions=[
                DecisionChange(recorded=recorded, challenger=challenger, rows=rows)
                for (recorded, challenger), rows in self._transitions.most_common(100)
            ],
            outcomes=self._referee.result(),
            listed=len(self.listed),
            next=max(self.listed, default=self._request.list_after) if self._has_more else None,
        )

    def _list(self, seq: int, action: Any) -> None:
        if seq <= self._request.list_after:
            return
        if len(self.listed) < self._request.limit:
            self.listed[seq] = action
        else:
            self._has_more = True


class Referee:
    """Who is right, where there is an outcome that the challenger predicts and has not seen."""

    def __init__(self, conn: Connection, name: str, version: int, model: Model) -> None:
        self._learned_up_to = baselines.outcomes_as_of(conn, name, version)
        self._rivals = versions_predicting(conn, name, model.target, model.classes is None)
        own = scorecard_for(model, baselines.load(conn, name, version))
        theirs = [text_of(label) for classes in self._rivals.values() for label in classes or ()]
        names = own.classes and list(dict.fromkeys([*own.classes, *theirs]))
        self._scorecard = Scorecard(names, own.positive)
        self._recorded, self._challenger, self._gains = Tally(), Tally(), Spread()
        self._learned_from = self._wins = self._defeats = 0

    def add(self, case: Case, guess: Guess) -> None:
        if case.record.version not in self._rivals:
            return
        if case.outcomes[0].seq <= self._learned_up_to:
            self._learned_from += 1
            return
        recorded, outcome = Guess.of(case.content["answer"]), case.outcome
        self._scorecard.add(self._recorded, recorded, outcome)
        self._scorecard.add(self._challenger, guess, outcome)
        self._wins += guess.miss(outcome) < recorded.miss(outcome)
        self._defeats += guess.miss(outcome) > recorded.miss(outcome)
        self._gains = self._gains.plus(Spread(1, recorded.loss(outcome) - guess.loss(outcome)))

    def result(self) -> Duel:
        rows, gain, squares = self._gains
        error = math.sqrt(squares / (rows - 1) / rows) if rows >= FEWEST_OUTCOMES else None
        return Duel(
            count=rows,
            learned_from=self._learned_from,
            only_recorded_right=self._defeats,
            only_challenger_right=self._wins,
            verdict="not_enough_data" if error is None else self._verdict(gain, error),
            recorded=self._scorecard.quality(self._recorded),
            challenger=self._scorecard.quality(self._challenger),
            gain=None if error is None else gain,
            standard_error=error,
        )

    def _verdict(
        self, gain: float, error: float
    ) -> Literal["challenger_better", "recorded_better", "no_difference"]:
        loss = self._recorded[ALL]["loss"] / self._gains.rows
        if abs(gain) <= max(STANDARD_ERRORS * error, ROUNDING * loss):
            return "no_difference"
        return "challenger_better" if gain > 0 else "recorded_better"


def _answers(model: Model, cases: Sequence[Case]) -> Iterator[tuple[Case, str | None, Guess]]:
    """The model's decision and guess for each row that it would accept."""
    features, accepted, codes = model.schema.features, [], []
    for case in cases:
        try:
            values, _ = model.schema.read(case.content["row"])
        except DataError:
            continue
        accepted.append(case)
        codes.append([f.encode(value) for f, value in zip(features, values, strict=True)])
    if not accepted:
        return
    table = EncodedTable(list(np.array(codes).T.copy()), len(accepted))
    scores = Scores(model, table, None, ThreadPool(1))
    names = [text_of(label) for label in model.classes or ()]
    columns = scores.decisions.tolist(), scores.predictions.tolist(), scores.values.tolist()
    for case, decision, prediction, shares in zip(accepted, *columns, strict=True):
        probabilities = dict(zip(names, shares, strict=True)) if names else None
        yield case, decision, Guess(prediction, probabilities, scores.nodes is None)
