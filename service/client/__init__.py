"""The Python client. It loads no web framework, database driver or compiler."""

from whytree.service.client.audit import AuditCalls
from whytree.service.client.decisions import DecisionCalls
from whytree.service.client.errors import ApiError, AuditAlarmWarning, JobError, NoAnswerError
from whytree.service.client.monitoring import MonitoringCalls
from whytree.service.client.release import ReleaseCalls
from whytree.service.client.reviews import ReviewCalls
from whytree.service.client.training import TrainingCalls
from whytree.service.client.webhooks import WebhookCalls

__all__ = ["ApiError", "AuditAlarmWarning", "Client", "JobError", "NoAnswerError"]


class Client(
    TrainingCalls,
    ReleaseCalls,
    DecisionCalls,
    ReviewCalls,
    MonitoringCalls,
    AuditCalls,
    WebhookCalls,
):
    """A whytree server. Threads may share one client.

    `url` and `key` default to WHYTREE_URL and WHYTREE_KEY, and then to the server that runs on the
    local data folder. `timeout` bounds each silence in seconds, and `retries` the further attempts
    at a request that is safe to repeat. `transport` replaces httpx's own.
    """
