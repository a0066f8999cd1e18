"""Reads the logs of failed runs, and keeps only what those runs can have written."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from diagnostics.findings import Unread
from diagnostics.signatures.first_error import first_error
from diagnostics.slurm.client.job_logs import JOB_LOG, Access, JobLog, LogFile, parse_job_log
from diagnostics.slurm.client.runs import Exit, Run
from diagnostics.slurm.failed.case import Case
from diagnostics.slurm.failed.last_words import last_words
from diagnostics.threads import compute
from diagnostics.transport.commands import Call, Transport, Unreachable
from diagnostics.viewer import Viewer

_CLOCKS_DIFFER = timedelta(seconds=5)
_DYING = timedelta(minutes=3)  # a job that Slurm ends may write until KillWait and more have passed
_SHELL_SAYS = {
    4: "Illegal instruction",
    6: "Aborted",
    7: "Bus error",
    8: "Floating point exception",
    9: "Killed",
    11: "Segmentation fault",
}
_WHY_UNREAD = {
    Access.MISSING: "it does not exist; it was removed, or is on the node's own disk",
    Access.NO_FOLDER: "its folder does not exist here",
    Access.DENIED: "drainbot's account may not read it; drainbot gate --job-logs lets it read as the job's owner",
    Access.FOREIGN: "it is not a regular file of the job's owner",
    Access.HUNG: "its file system did not answer in 4 s",
    Access.REWRITTEN: "another job has written to it since",
    Access.OLDER: "it is older than this run",
}


async def read_cases(transport: Transport, runs: Sequence[Run]) -> list[Case]:
    """A run that never started has no log, and srun and salloc write to their terminal."""
    logged = [run for run in runs if run.start and not is_interactive(run)]
    outputs = await transport.run([_call(run) for run in logged]) if logged else []
    logs = await asyncio.gather(*map(lambda run, out: _or_on_node(transport, run, parse_job_log(out)), logged, outputs))
    by_id = {run.id: log for run, log in zip(logged, logs, strict=True)}
    return await compute(lambda: [_case(run, by_id.get(run.id)) for run in runs])


def is_interactive(run: Run) -> bool:
    return run.submit_line.partition(" ")[0].rpartition("/")[2] in ("srun", "salloc")


def text_of(log: JobLog | None) -> str:
    return "\n".join(file.text for file in log.files if file.text) if log else ""


def unread_in(case: Case, viewer: Viewer) -> Iterator[Unread]:
    if case.log is None:
        if case.run.start and is_interactive(case.run):
            yield Unread("the job's output", "srun and salloc write to their terminal; paste it into explain")
    elif case.log.problem:
        yield Unread("the job's log", case.log.problem)
    for file in case.log.files if case.log else ():
        if file.path == "/dev/null":
            yield Unread("the job's log", "it was sent to /dev/null")
        elif file.access is not Access.READ:
            yield Unread(
                file.path if viewer.reads_logs_of(case.run.user) else "the job's log", _WHY_UNREAD[file.access]
            )


def _call(run: Run) -> Call:
    """Only the first part of a heterogeneous job runs the script."""
    return JOB_LOG(job=run.id.partition("+")[0])


async def _or_on_node(transport: Transport, run: Run, log: JobLog) -> JobLog:
    """A log that the login host lacks may be on the disk of the node that ran the script."""
    if log.files and all(file.access in (Access.MISSING, Access.NO_FOLDER) for file in log.files):
        with suppress(Unreachable):
            [output] = await transport.run([_call(run)], run.nodes[0])
            if text_of(local := parse_job_log(output)):
                return local
    return log


def _case(run: Run, log: JobLog | None) -> Case:
    if log is None:
        return Case(run)
    log = replace(log, files=tuple(_if_its_own(run, file) for file in log.files))
    # A program's errors go to the last file, which is the error file where there are two.
    errors = [error for file in reversed(log.files) if file.text and (error := first_error(file.text))]
    return Case(
        _with_whole_status(run, log),
        log,
        min(errors, key=lambda error: error.weak, default=None),
        *last_words(text_of(log)),
    )


def _with_whole_status(run: Run, log: JobLog) -> Run:
    """Until 26.05 sacct takes 128 off the script's status. The shell's name for the signal shows where it has."""
    said = _SHELL_SAYS.get(run.exit.status)
    if said and run.reason is None and said in text_of(log)[-5000:]:
        return replace(run, exit=Exit(run.exit.status + 128))
    return run


def _if_its_own(run: Run, file: LogFile) -> LogFile:
    """Jobs that share a file name overwrite each other's logs."""
    if not file.modified or not run.start:
        return file
    if file.modified < run.start - _DYING:
        return LogFile(file.path, Access.OLDER)
    grace = _CLOCKS_DIFFER if run.state in ("FAILED", "COMPLETED") else _DYING
    if not _is_named_for(run, file.path) and run.end and file.modified > run.end + grace:
        return LogFile(file.path, Access.REWRITTEN)
    return file


def _is_named_for(run: Run, path: str) -> bool:
    """By whole numbers, which may be padded: task 1 of array 4812 shares slurm-4812.out with the other tasks."""
    numbers = set(re.findall(r"0*(\d+)", path))
    return run.number in numbers or (run.family in numbers and (not run.task or run.task in numbers))
