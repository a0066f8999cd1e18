"""Turns a plain question into the commands that answer it. Its subjects choose them; there is no language model."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot.clusters import Cluster
from bot.people.directory import Asker
from bot.people.privacy import admit
from bot.questions.names import names_of, users_of
from bot.questions.sentences import Sentence, Theme
from diagnostics.hostlist import fold
from diagnostics.names import Names
from diagnostics.viewer import Hidden, Private, Shows


@dataclass(frozen=True, slots=True)
class Intent:
    verb: str
    subject: str = ""
    cluster: str = ""  # empty: whichever the place or the subject suggests

    def __str__(self) -> str:
        return " ".join(filter(None, [self.verb, self.cluster, self.subject]))


_WITHOUT_SUBJECT = {
    Theme.UNFIT: Intent("node-health"),
    Theme.PINS: Intent("pin"),
    Theme.LATELY: Intent("handover"),
    Theme.OUT: Intent("drain-report"),
    Theme.WAITING: Intent("why-pending", "all"),
    Theme.FAILED: Intent("why-failed", "me"),
    Theme.STATUS: Intent("status"),
    Theme.JOBS: Intent("status"),
}


async def about_subjects(sentence: Sentence, clusters: Sequence[Cluster], asker: Asker) -> list[Intent]:
    """For the jobs and nodes that it names, or else its users or partitions. The likeliest cluster comes first."""
    names = dict(zip(clusters, await asyncio.gather(*(_names_for(each, asker) for each in clusters)), strict=True))
    nodes = _about_nodes(sentence, names)
    # Beside a node, a short number is more likely a count or a time than a job.
    jobs = sentence.named_jobs() or [job for job in sentence.bare_numbers() if not nodes or len(job) > 3]
    commands = [Intent("job", job) for job in dict.fromkeys(jobs)] + nodes
    return commands or await _about_users(sentence, clusters[0], asker) or _about_partitions(sentence, names)


def about_user(sentence: Sentence, user: str) -> Intent:
    if sentence.has(Theme.FAILED):
        return Intent("why-failed", user)
    return Intent("why-pending" if sentence.has(Theme.WAITING) else "jobs", user)


def without_subject(sentence: Sentence) -> list[Intent]:
    return [command for theme, command in _WITHOUT_SUBJECT.items() if sentence.has(theme)][:1]


async def _names_for(cluster: Cluster, asker: Asker) -> Names:
    """A cluster that keeps its nodes private does not confirm their names either."""

    async def read() -> Names:
        viewer, names = await asyncio.gather(admit(cluster, asker, Shows.NODES), names_of(cluster))
        return names if viewer.sees(Private.PARTITIONS) else Names(names.nodes)

    try:
        return await asyncio.wait_for(read(), 5)
    except (Hidden, TimeoutError):
        return Names()


def _about_nodes(sentence: Sentence, names: Mapping[Cluster, Names]) -> list[Intent]:
    commands, seen = [], set[str]()
    for cluster, known in names.items():
        if nodes := [node for node in sentence.nodes(known) if node not in seen]:
            commands.append(Intent("why-node", fold(nodes), cluster.name))
            seen.update(nodes)
    for cluster, known in names.items():  # asked all the same, so that the reply says what is wrong with the name
        for word in sentence.unknown_nodes(known) if known.nodes or cluster is next(iter(names)) else ():
            if word not in seen and not any(other.spelling(word) for other in names.values()):
                commands.append(Intent("why-node", word, cluster.name))
                seen.add(word)
    return commands


async def _about_users(sentence: Sentence, cluster: Cluster, asker: Asker) -> list[Intent]:
    of_jobs = any(map(sentence.has, (Theme.JOBS, Theme.FAILED, Theme.WAITING)))
    if sentence.has(Theme.OWN) and of_jobs:
        return [about_user(sentence, "me")]
    users = sentence.owners()
    if not users and (of_jobs or not sentence.has(Theme.OUT)) and await _may_list_users(cluster, asker):
        users = sentence.users(await users_of(cluster))
    return [about_user(sentence, f"user:{user}") for user in dict.fromkeys(users)]


async def _may_list_users(cluster: Cluster, asker: Asker) -> bool:
    try:
        viewer = await asyncio.wait_for(admit(cluster, asker, Shows.JOBS), 1)
    except (Hidden, TimeoutError):
        return False
    return viewer.sees(Private.JOBS) and viewer.sees(Private.USERS)


def _about_partitions(sentence: Sentence, names: Mapping[Cluster, Names]) -> list[Intent]:
    verb = "node-health" if sentence.has(Theme.UNFIT) else "drain-report" if sentence.has(Theme.OUT) else "status"
    for find in (sentence.partitions, sentence.unknown_partitions):
        for cluster, known in names.items():
            if partitions := find(known):
                return [Intent(verb, partition, cluster.name) for partition in partitions]
    return []
