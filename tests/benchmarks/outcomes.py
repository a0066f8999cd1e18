"""The job-outcome pass on a million jobs, and what it accuses in real accounting rows.

Rows go straight into slurmdbd's table, and are read back through sacct. XDMOD_LOGS names a folder with phillips.log and
pozidriv.log, from tests/artifacts/xdmod/referencedata in github.com/ubccr/xdmod.
"""

import asyncio
import os
import resource
import time
from datetime import datetime
from pathlib import Path

from deploy.sandbox.cluster import Cluster
from diagnostics.slurm.client.outcomes import ended_between, parse_outcomes
from diagnostics.slurm.node.outcomes.black_holes import find_streaks
from diagnostics.slurm.node.outcomes.history import DAY, DAYS
from diagnostics.slurm.node.outcomes.wording import black_holes
from diagnostics.slurm.site import SlurmSite
from tests.benchmarks.rig import in_turns, report, timed

JOBS, NODES = 1_000_000, 10_000
STATES = {"COMPLETED": 3, "CANCELLED": 4, "FAILED": 5, "TIMEOUT": 6, "NODE_FAIL": 7, "PREEMPTED": 8}
INSERT = """insert into lab_job_table (id_job, id_user, job_name, submit_line, state, exit_code, time_submit,
    time_eligible,
    time_start, time_end, nodelist, cpus_req, id_assoc, id_resv, id_wckey, id_group, het_job_id, het_job_offset,
    state_reason_prev, nodes_alloc, `partition`, priority)"""
REST = "1, 1, 0, 0, 0, 0, 0, 0, 1, 'batch', 1"


def sql(cluster, statement):
    cluster.write("ctl", "/tmp/rows.sql", statement)
    cluster.run("ctl", "mysql slurm_acct_db </tmp/rows.sql")


def add_jobs(cluster, first, count, seconds):
    """Arrays of a hundred, of which one task in ten fails, spread evenly over the last `seconds`."""
    end = f"unix_timestamp() - ({count} - seq) * {seconds} div {count}"
    passes = "conv(left(md5(seq), 8), 16, 10) mod 10"
    work = "concat('work', char(97 + seq div 100 mod 26))"
    sql(
        cluster,
        f"""{INSERT} select {first} + seq, 2000 + seq div 100 mod 200, {work}, concat('sbatch ', {work}),
        if({passes}, 3, 5), if({passes}, 0, 256), {end} - 90, {end} - 90, {end} - 30 - seq mod 60,
        {end}, concat('s', 1 + conv(right(md5(seq), 8), 16, 10) mod {NODES}), {REST} from seq_1_to_{count}""",
    )


def rows_read(cluster):
    return int(cluster.run("ctl", "mysql -Ne \"show global status like 'Rows_read'\"").split()[1])


async def at_scale(cluster, site):
    transport = site.transport()
    outcomes = site.system(transport).outcomes
    add_jobs(cluster, 0, JOBS, DAYS * DAY)
    cluster.run("ctl", "mysql -e 'analyze table slurm_acct_db.lab_job_table'")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    first, calls, began = await timed(outcomes.black_holes()), 1, time.perf_counter()
    while (judged := await outcomes.judge()).unread:
        calls += 1
        assert calls <= DAYS, judged.unread
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    print(f"{judged.headline}: {calls} calls, {time.perf_counter() - began:.0f} s, peak memory grew {grown:.0f} MB")
    print(f"Accused among {NODES:,} sound nodes: {[finding.summary for finding in judged.findings]}")

    new = 100
    add_jobs(cluster, JOBS, new, 30)
    read = rows_read(cluster)
    await outcomes.black_holes()
    report(f"Rows that the database read for a poll, beside {new} new jobs", rows_read(cluster) - read, new, "rows")
    [poll] = await in_turns(lambda: timed(outcomes.black_holes()))
    report("A poll, beside the first read", poll, first)
    await transport.close()


async def real_rows(cluster, site, path):
    fields = [line.split("|") for line in path.read_text().splitlines()]
    shift = time.time() - DAY - max(datetime.fromisoformat(row[13] + "Z").timestamp() for row in fields)
    values = []
    for number, row in enumerate(fields, 1):
        times = ", ".join(str(int(datetime.fromisoformat(text + "Z").timestamp() + shift)) for text in row[10:14])
        status, signal = map(int, row[15].split(":"))
        state = STATES[row[16].split()[0]]
        values.append(
            f"({number}, {row[9]}, '{row[25]}', '', {state}, {status << 8 | signal}, {times}, '{row[24]}', {REST})"
        )
    sql(cluster, f"truncate lab_job_table; {INSERT} values {', '.join(values)}")

    transport = site.transport()
    judged = await site.system(transport).outcomes.judge()
    [output] = await transport.run([ended_between(int(time.time()) - DAYS * DAY)])
    await transport.close()
    jobs, accused = parse_outcomes(output), set()
    for now in sorted({job.end // 30 * 30 + 30 for job in jobs if job.state == "FAILED"}):  # as a watcher would poll
        seen = [job for job in jobs if now - DAY <= job.end <= now]
        accused |= {node for finding in black_holes(find_streaks(seen, {}), seen) for node in finding.subjects}
    nodes = {node for job in jobs for node in job.nodes}
    print(f"{path.name}: {len(fields):,} rows, {len(jobs):,} of which ran, on {len(nodes)} nodes")
    print(f"  black holes at any poll: {sorted(accused)}; lemons: {[each.subjects for each in judged.findings]}")


def main(version):
    with Cluster(version) as cluster:
        site = SlurmSite(ssh="ctl", ssh_config=cluster.ssh_config)
        asyncio.run(at_scale(cluster, site))
        if folder := os.environ.get("XDMOD_LOGS"):
            for name in ("phillips.log", "pozidriv.log"):
                asyncio.run(real_rows(cluster, site, Path(folder, name)))
        else:
            print("REAL ROWS NOT TRIED: set XDMOD_LOGS (see tests/benchmarks/outcomes.py)")
