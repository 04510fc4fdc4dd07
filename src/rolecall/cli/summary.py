"""What `rolecall transcribe` logs after the transcription: hints and totals."""

import logging
from pathlib import Path

from rolecall.batch.inputs import InputListing
from rolecall.batch.job import Job
from rolecall.batch.runner import BatchSummary
from rolecall.cli.reporting import MESSAGE_PREFIX
from rolecall.formats import EXTENSIONS

logger = logging.getLogger(__name__)

_MAX_LISTED_FAILURES = 20
_MAX_LISTED_SUFFIXES = 10
_TRANSCRIPT_SUFFIXES = {Path(f"a{extension}").suffix.lower() for extension in EXTENSIONS.values()}


def log_hints(job: Job, missing_roles_count: int) -> None:
    """Explain why no roles were assigned, or why the library was not updated."""
    if missing_roles_count and str(job.options.roles).casefold() == "auto":
        remedy = "give --roles a pack (`rolecall roles train` makes one)"
        if job.options.channel_roles:
            remedy = f"the channels are one mixture, which --channel-roles cannot label, so {remedy}"
        noun = "conversation" if missing_roles_count == 1 else "conversations"
        logger.warning("no built-in roles fit %d %s; %s", missing_roles_count, noun, remedy)
    if job.library and not job.options.remember_strangers and not job.library.voices():
        remedy = "use `rolecall voices add`, or --remember-strangers"
        logger.warning("%s has no voices to learn yet; %s", job.library.directory, remedy)


def log_summary(job: Job, listing: InputListing, summary: BatchSummary) -> None:
    ignored = sorted(item for item in listing.ignored_suffixes.items() if item[0] not in _TRANSCRIPT_SUFFIXES)
    if ignored:
        counts = ", ".join(f"{count} {suffix or 'with none'}" for suffix, count in ignored[:_MAX_LISTED_SUFFIXES])
        logger.warning("ignored files without a media extension (%s); name one explicitly to transcribe it", counts)
    for path in summary.unmasked_paths[:_MAX_LISTED_FAILURES]:
        logger.error("%s: NOT redacted, since it is edited or its audio was not given; move it, or redact it", path)
    if (omitted_count := len(summary.unmasked_paths) - _MAX_LISTED_FAILURES) > 0:
        logger.error("%d more files are NOT redacted", omitted_count)
    if summary.transcribed_count:
        log_hints(job, summary.missing_roles_count)
    if not (len(listing.files) > 1 or (listing.files and listing.has_directory) or summary.skipped_count):
        return
    totals = [f"{summary.transcribed_count} transcribed ({summary.transcribed_seconds / 60:,.1f} minutes of audio)"]
    if summary.skipped_count:
        totals.append(f"{summary.skipped_count} already done (--redo does them again)")
    if labels := sorted(summary.failed_labels):
        ellipsis = ", ..." if len(labels) > _MAX_LISTED_FAILURES else ""
        totals.append(f"{len(labels)} failed: {', '.join(labels[:_MAX_LISTED_FAILURES])}{ellipsis}")
    if summary.metrics_path:
        logger.info("%sspeaker metrics are in %s", MESSAGE_PREFIX, summary.metrics_path)
    logger.info("%s%s", MESSAGE_PREFIX, ", ".join(totals))
