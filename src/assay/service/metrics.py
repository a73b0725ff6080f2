"""Figures for Prometheus. They name no client and no problem."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from assay.service.submissions import SubmissionStore
from assay.verdict import Status

_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 150, 600)


class Metrics:
    def __init__(self, submissions: SubmissionStore) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.responses = Counter("assay_responses", "HTTP responses.", ["code"], registry=registry)
        self.submissions = Counter("assay_submissions", "Submissions acknowledged.", registry=registry)
        self.cancellations = Counter("assay_cancellations", "Submissions cancelled.", registry=registry)
        self.verdicts = Counter("assay_verdicts", "Verdicts recorded.", ["status"], registry=registry)
        self.seconds = Histogram(
            "assay_verdict_seconds", "Time spent judging a submission.", buckets=_SECONDS, registry=registry
        )
        for status in Status:
            self.verdicts.labels(status)
        queued = Gauge("assay_queued", "Submissions that wait.", registry=registry)
        queued.set_function(lambda: submissions.count("queued"))
        running = Gauge("assay_running", "Submissions that are being built or judged.", registry=registry)
        running.set_function(lambda: submissions.count("running"))
