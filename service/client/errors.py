"""What the client raises."""

from whytree.service.errors import Problem
from whytree.service.schemas.common import ProblemDocument
from whytree.service.schemas.jobs import Job


class ApiError(Problem):
    """The server refused. `problem` is its document, and `code` is stable."""

    def __init__(self, problem: ProblemDocument) -> None:
        super().__init__(problem.status, problem.code, problem.detail)
        self.members = problem.model_extra or {}
        self.problem = problem

    def __reduce__(self) -> tuple[object, ...]:
        """It must survive the way back from a process pool."""
        return type(self), (self.problem,)


class JobError(ApiError):
    """A job failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        detail = f"The job {job.id} was {job.status}."
        cancelled = ProblemDocument(
            title="Conflict", status=409, code="job_cancelled", detail=detail
        )
        super().__init__(job.error or cancelled)
        self.job = job

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.job,)


class NoAnswerError(ConnectionError):
    """The server could not be reached, or its answer did not arrive whole."""
