"""The kinds of record on the log. Their names are a stored format, described in docs/audit.md."""

from enum import StrEnum


class EventKind(StrEnum):
    """Every kind but a decision and a refusal, which only the recorder writes."""

    OVERRIDE = "override"
    OUTCOME = "outcome"
    ERASURE = "erasure"
    ALARM_ACKNOWLEDGED = "alarm.acknowledged"
    ALIAS_MOVED = "alias.moved"
    APPROVAL_LIFTED = "approval.lifted"
    APPROVAL_REQUIRED = "approval.required"
    CLOCK_CORRECTED = "clock.corrected"
    DATASET_DELETED = "dataset.deleted"
    DATASET_UPLOADED = "dataset.uploaded"
    DRIFT_CLEARED = "drift.cleared"
    DRIFT_DETECTED = "drift.detected"
    HOLD_PLACED = "hold.placed"
    HOLD_RELEASED = "hold.released"
    JOB_CANCELLED = "job.cancelled"
    JOB_FAILED = "job.failed"
    JOB_SUBMITTED = "job.submitted"
    JOB_SUCCEEDED = "job.succeeded"
    KEY_CREATED = "key.created"
    KEY_REVOKED = "key.revoked"
    MODEL_RESUMED = "model.resumed"
    MODEL_SUSPENDED = "model.suspended"
    OUTCOMES_INCLUDED = "outcomes.included"
    RETENTION_SET = "retention.set"
    ROLLOUT_ENDED = "rollout.ended"
    ROLLOUT_SET = "rollout.set"
    SCHEDULE_DELETED = "schedule.deleted"
    SCHEDULE_SAVED = "schedule.saved"
    STATE_ADOPTED = "state.adopted"
    VERIFICATION_FAILED = "verification.failed"
    VERSION_APPROVED = "version.approved"
    VERSION_CREATED = "version.created"
    VERSION_DELETED = "version.deleted"
    WEBHOOK_CREATED = "webhook.created"
    WEBHOOK_DELETED = "webhook.deleted"

    @property
    def outdates_caches(self) -> bool:
        """Of keys, versions and aliases. Also if it only adds one, since a failover can lose it."""
        return self.startswith(("key.", "version.", "alias.", "model.", "rollout."))
