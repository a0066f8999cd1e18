"""The probes that read slurm.conf, /proc and ps, run on this host under both kinds of /bin/sh."""

import shutil
import socket

import pytest

from diagnostics.slurm.node.checks.disks import FREE_SPACE
from diagnostics.slurm.node.checks.scripts import SCRIPT_FILES
from diagnostics.slurm.node.readings.config_files import CONFIG_FILES, READ_CONF, ConfigFiles
from diagnostics.slurm.node.readings.credentials import DECODE
from diagnostics.slurm.node.readings.identity import IDENTITY, Identity
from diagnostics.slurm.node.readings.processes import PROCESSES, Processes
from diagnostics.transport.local import Local
from tests.diagnostics.transport.scripts import call


@pytest.fixture(params=["dash", "bash"])
def run(request, tmp_path, monkeypatch):
    (tmp_path / "sh").symlink_to(shutil.which(request.param))
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))

    async def run(probe, conf=""):
        (tmp_path / "slurm.conf").write_text(conf)
        [output] = await Local(str(tmp_path)).run([probe])
        assert output.ok, output.stderr
        return output

    return run


def program(path, text):
    path.write_text(text)
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("conf", "value"),
    [
        ("TmpFS=/a", "/a"),
        ('  tmpfs = "/A" # fast\r\n', "/A"),
        ("TmpFS=/a\r\nTMPFS=/b#c\r\n", "/b"),
        ("#TmpFS=/a\nNodeName=n1 TmpFS=/b\nMyTmpFS=/c\nTmpFSx=/d\n", "default"),
        ("TmpFS=\n", "default"),
        ("# a remark \\\nTmpFS=\\\r\n/a\r\nNodeName=n1 \\\n CPUs=2 \\\n TmpFS=/b\n", "/a"),
        ("TmpFS=/a\nInclude more.conf\r\n", "/included"),
        ('include "more.conf" # a site\'s own\nTmpFS=/a\n', "/a"),
        ("INCLUDE {folder}/mo*.conf\n", "/included"),
        ("Include %c.more\n", "/included"),
        ("Include absent.conf\nInclude slurm.conf\nTmpFS=/a\n", "/a"),
    ],
)
async def test_the_last_value_of_a_setting_counts(run, tmp_path, conf, value):
    (tmp_path / "more.conf").write_text("Include deeper.conf\n")
    (tmp_path / "lab.more").write_text("Include deeper.conf\n")
    (tmp_path / "deeper.conf").write_text("TmpFS=/included\n")
    output = await run(call(f'{READ_CONF}setting tmpfs default; echo "$value"'), conf.format(folder=tmp_path))
    assert output.stdout == f"{value}\n"


async def test_every_included_file_is_sent_with_the_devices_that_exist(run, tmp_path):
    texts = {
        "more.conf": "AccountingStoragePass=secret\n",
        "gres.conf": "Include gpus.conf\n# File=/dev/full\n",
        "gpus.conf": "NodeName=n1 Name=gpu File=/dev/null,/dev/absent[0-1]\n",
        "cgroup.conf": "ConstrainCores=yes\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    output = await run(CONFIG_FILES(known="0"), "Include more.conf\n")
    files = ConfigFiles.parse(output)
    assert list(files.texts) == [str(tmp_path / name) for name in ("slurm.conf", *texts)]
    assert {device for device in files.devices if "nvidia" not in device} == {"/dev/null"}
    assert "secret" not in output.stdout


async def test_a_disk_that_slurm_conf_does_not_name_has_its_default(run, tmp_path):
    output = await run(FREE_SPACE(keys="SlurmdSpoolDir TmpFS"), f"SlurmdSpoolDir={tmp_path}\n")
    assert [line.split()[:2] for line in output.stdout.splitlines()] == [
        ["SlurmdSpoolDir", str(tmp_path)],
        ["TmpFS", "/tmp"],
    ]


async def test_every_prolog_and_epilog_is_examined(run, tmp_path):
    for name, line in {"pro1": "#!/bin/sh", "pro2": "#!/absent/python", "epi": "#!/bin/sh\r", "other": "true"}.items():
        program(tmp_path / name, f"{line}\n")
    output = await run(SCRIPT_FILES(), f"Prolog={tmp_path}/pro*\nEpilog={tmp_path}/epi\nEpilog={tmp_path}/other\n")
    rows = [line.replace(f"{tmp_path}/", "").split() for line in output.stdout.splitlines()]
    assert [row[:2] + row[4:] for row in rows] == [
        ["Prolog", "pro1"],
        ["Prolog", "pro2", "/absent/python"],
        ["Epilog", "epi", "crlf"],
        ["Epilog", "other"],
    ]


@pytest.mark.parametrize(
    ("info", "flags"),
    [
        ("", []),
        ("ttl=60", []),
        ("/run/m.2", ["--socket=/run/m.2"]),
        ("ttl=60,socket=/run/m.2,cred_expire=9", ["--socket=/run/m.2"]),
    ],
)
async def test_unmunge_is_given_the_socket_of_auth_info(run, tmp_path, info, flags):
    program(tmp_path / "unmunge", '#!/bin/sh\necho "$@"\n')
    output = await run(DECODE(sender="ctl", credential="MUNGE:x:"), f"AuthInfo={info}\n")
    assert output.stdout.splitlines()[0].split()[3:] == flags


async def test_only_listening_ports_are_listed(run):
    with (
        socket.create_server(("127.0.0.1", 0)) as first,
        socket.create_connection(first.getsockname()) as client,
        socket.create_server(("127.0.0.1", 0)) as second,
    ):
        ports = Identity.parse(await run(IDENTITY())).ports
        assert {first.getsockname()[1], second.getsockname()[1]} <= ports
        assert client.getsockname()[1] not in ports


@pytest.mark.parametrize("parent", ["slurmd", "slurmstepd", "slurmscriptd"])
async def test_commands_are_read_once_a_daemon_has_started_something(run, tmp_path, parent):
    table = f"1 0 root Ss 900 systemd\n80 1 root Ss 800 {parent}\n"
    ps = '#!/bin/sh\ncase $1 in -u) echo "90 80 70 /bin/sh /etc/slurm/epilog secret" ;; *) printf "%s" ;; esac\n'
    program(tmp_path / "ps", ps % table)
    assert Processes.parse(await run(PROCESSES())).roots == ()
    program(tmp_path / "ps", ps % f"{table}90 80 root S 70 epilog\n")
    [script] = Processes.parse(await run(PROCESSES())).roots
    assert script.command == "/bin/sh /etc/slurm/epilog"
