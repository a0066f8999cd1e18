"""A terminal command for each question of the table."""

from collections.abc import Callable
from typing import Annotated

import typer

from bot.questions.table import Question, Subject
from diagnostics.errors import BadInput
from handlers.cli.options import ClusterName, Config, Json, Record, Replay, SshConfig, SshHost, print_report
from handlers.typed import tidy

_ARGUMENTS = {
    Subject.JOB: ("[JOB]", "A job or an app. Without one, every job that the question applies to."),
    Subject.USER: ("USER", "A login name."),
    Subject.PARTITION: ("[PARTITION]", "Without one, the whole cluster."),
    Subject.SCOPE: ("[NODES]", "Nodes, or a partition. Without them, the whole cluster."),
    Subject.NODES: ("NODES", "Nodes, like node07 or 'node[01-04]'."),
    Subject.CLUSTER: (" ", ""),
}


def command_for(question: Question) -> Callable[..., None]:
    metavar, about = _ARGUMENTS[question.subject]
    of_jobs = question.subject is Subject.JOB

    def command(
        words: Annotated[list[str] | None, typer.Argument(metavar=metavar, help=about, hidden=not about)] = None,
        user: Annotated[str | None, typer.Option(metavar="NAME", help="This user's jobs.", hidden=not of_jobs)] = None,
        as_json: Json = False,
        config: Config = None,
        cluster: ClusterName = None,
        ssh: SshHost = None,
        ssh_config: SshConfig = None,
        record: Record = None,
        replay: Replay = None,
    ) -> None:
        from rich.console import Console

        from handlers.cli.reach import Reach

        subject = _subject(question, tidy(" ".join(words or ())), user)
        with Console(stderr=True).status("Reading the controller") as status:

            async def progress(done: int, total: int) -> None:
                status.update(f"Probed {done} of {total}")

            name, report = Reach(config, cluster, ssh, ssh_config, record, replay).answer(question, subject, progress)
        print_report(report, as_json, name, survey=question.survey)

    command.__name__, command.__doc__ = question.name, f"{question.about}."
    return command


def _subject(question: Question, text: str, user: str | None) -> str:
    if user and question.subject is not Subject.JOB:
        raise BadInput(f"{question.name} takes no --user.")
    if user and text:
        raise BadInput("Give a job or --user, not both.")
    if text and question.subject is Subject.CLUSTER:
        raise BadInput(f"{question.name} is about a whole cluster; choose one with --cluster NAME.")
    if not text and question.subject is Subject.NODES:
        raise BadInput(f"Name the nodes, like drainbot {question.name} 'node[01-04]'.")
    if not text and question.subject is Subject.USER:
        raise BadInput(f"Name a user, like drainbot {question.name} alice.")
    return f"user:{tidy(user)}" if user else text
