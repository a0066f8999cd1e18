"""Leaves out of an obstacle what PrivateData hides from the asker. The outlook is the same for all."""

from dataclasses import replace

from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.viewer import Private, Viewer


def sees(viewer: Viewer, job: Job) -> bool:
    return viewer.sees_job(job.request.user, job.request.account)


def as_seen(obstacle: Obstacle, viewer: Viewer) -> Obstacle:
    """The obstacle, with the values that speak of other jobs filled in as this viewer may read them."""
    values = dict(obstacle.values)
    if (redaction := obstacle.redaction) and not viewer.sees(redaction.kind):
        wording = redaction.wording or obstacle.wording
        return replace(obstacle, wording=wording, values=values | dict(redaction.values), evidence=(), steps=())
    if job := obstacle.blocker:
        values["blocker"] = viewer.job(job.family, job.request.user, job.request.account)
        return replace(obstacle, values=values, blocker=job if sees(viewer, job) else None)
    # The id in a job's own Dependency is no secret, but all else about that job may be.
    others = [*obstacle.parents, *(obstacle.root or ())[:1]]
    forgotten = not obstacle.parents and not viewer.sees(Private.PAST_JOBS)
    if values.get("target") and (forgotten or not all(sees(viewer, job) for job in others)):
        return replace(obstacle, wording="job.dependency/private", root=None)
    if obstacle.root:
        root, at_root = obstacle.root
        values["why"] = as_seen(at_root, viewer).clause if sees(viewer, root) else "it belongs to another user"
    return replace(obstacle, values=values)
