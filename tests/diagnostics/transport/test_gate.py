"""The gate's script under a real shell and a real sshd. Sudo is tested on the sandbox."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from diagnostics.errors import BadInput
from diagnostics.registry import KINDS
from diagnostics.slurm.actions import ACTIONS
from diagnostics.slurm.client.jobs import JOB_ID
from diagnostics.slurm.site import SlurmSite
from diagnostics.transport import gate
from diagnostics.transport.commands import CATALOGUE, NUMBER, WORD, Call, Command
from diagnostics.transport.gate import Gate, shell_commands
from diagnostics.transport.script import REFUSED, Batch
from tests.diagnostics.transport.sshd import Sshd, new_key

ROOT = Path(__file__).parents[3]
TEXT = 'it\'s "$(touch x)" `id` * \\n a=b  디스크 #end '


def command(name, script, params=None, **options):
    made = Command(f"test.{name}", script, params or {}, **options)
    del CATALOGUE[made.id]
    return made


ECHO = command("echo", 'printf %s "$word$mark$text"; echo oops >&2; exit 3', {"word": WORD, "text": ".*"})
ENV = command("env", "env; pwd", root_helps=True)
TOUCH = command("touch", "touch touched", changes=True)
OFF = command("off", "touch touched", changes=True)


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr(gate, "shell_commands", lambda: [ECHO, ENV, TOUCH, OFF])
    action = SimpleNamespace(id="touch", commands=(TOUCH,), sudo=(), pinned_args={})
    path = tmp_path / "gate"
    path.write_text(Gate(account="oncall", actions=[action], use_sudo=False).script())
    path.chmod(0o755)
    return path


def send(script, key, request, shell=("sh",), **env):
    env = {"PATH": os.environ["PATH"], "SSH_ORIGINAL_COMMAND": "/bin/sh -s"} | env
    return subprocess.run([*shell, script, key], input=request, env=env, cwd=script.parent, capture_output=True)


def run(script, key, *calls, shell=("sh",)):
    batch = Batch(calls, None)
    return batch.outputs(send(script, key, batch.script(), shell).stdout, "no frame")


@pytest.mark.parametrize("shell", [("sh",), ("bash", "--posix")])
def test_a_probe_answers_as_it_does_without_a_gate(script, shell):
    first, second = run(script, "read", ECHO(word="a", text=TEXT), ECHO(word="b", text=""), shell=shell)
    assert (first.status, first.stdout, first.stderr) == (3, f"a\0{TEXT}", "oops")
    assert second.stdout == "b\0"
    assert list(script.parent.iterdir()) == [script]


def test_the_action_key_does_an_enabled_action(script):
    assert run(script, "act", TOUCH())[0].ok
    assert (script.parent / "touched").exists()


@pytest.mark.parametrize(
    ("key", "call", "said"),
    [
        ("read", TOUCH(), "set action_key"),
        ("act", OFF(), "enable the action"),
        ("act", ENV(), "action key read nothing"),
        ("read", command("new", "touch touched")(), "out of date for test.new; generate it again"),
        ("act", command("touch", "touch touched again", changes=True)(), "out of date for test.touch"),
        ("read", Call(ECHO, (("word", "-x"), ("text", ""))), "these arguments"),
        ("read", Call(ECHO, (("word", "a b"), ("text", ""))), "these arguments"),
        ("read", Call(ECHO, (("word", "a"),)), "these arguments"),
        ("read", Call(ECHO, (("word", "a"), ("other", ""))), "these arguments"),
        ("act", Call(TOUCH, (("extra", "1"),)), "these arguments"),
    ],
)
def test_a_refusal_says_why_and_runs_nothing(script, key, call, said):
    [output] = run(script, key, call)
    assert said in output.why
    assert output.status == (REFUSED if call.command.changes else None)
    assert not (script.parent / "touched").exists()


def test_a_refusal_does_not_cost_the_other_calls(script):
    assert [output.status for output in run(script, "read", ENV(), OFF(), ENV())] == [0, REFUSED, 0]


def test_only_the_comment_lines_are_read(script):
    batch = Batch([ENV()], None)
    reply = send(script, "read", batch.script().replace(b"env; pwd", b"touch touched")).stdout
    assert "PATH=" in batch.outputs(reply, "")[0].stdout
    assert not (script.parent / "touched").exists()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (rb"(?s)#end.*", b"", "cut short"),
        (rb"(?s).*", b"", "no request"),
        (rb"#drainbot 1", b"#drainbot 2", "generate the gate again"),
        (rb" ~\S+\n", b" ~a,b:c;de\n", "no request"),
        (rb"#end", b"touch touched\n#end", "malformed"),
        (rb"#end", b"#arg PATH=.\n#end", "malformed"),
        (rb"#call", b"#arg a=b\n#call", "malformed"),
        (rb"#call.*\n", b"", "malformed"),
        (rb"#call.*\n", rb"\g<0>" * gate.MOST_LINES, "too large"),
    ],
    ids=range(9),
)
def test_a_bad_request_is_refused_whole(script, old, new, said):
    done = send(script, "act", re.sub(old, new, Batch([TOUCH()], None).script(), count=1))
    assert (done.returncode, done.stdout) == (REFUSED, b"")
    assert said in done.stderr.decode()
    assert not (script.parent / "touched").exists()


def test_the_side_behind_sudo_checks_again_and_keeps_no_environment(script):
    seen = send(script, "root", Batch([ENV()], None).script(), SLURM_CONF="/tmp/mine").stdout.decode()
    assert "SLURM_CONF=" not in seen
    assert seen.endswith("\n/\n")
    for call in (ECHO(word="a", text=""), TOUCH()):
        assert b"as root" in send(script, "root", Batch([call], None).script()).stderr


async def test_the_bot_goes_through_sshd_with_the_printed_lines(script, tmp_path):
    with Sshd(tmp_path) as sshd:
        made = Gate(
            account="oncall",
            actions=[ACTIONS["resume"]],
            jump_to=["127.0.0.1"],
            read_key=sshd.authorized_keys.read_text().strip(),
            action_key=new_key(tmp_path / "action_key").strip(),
        )
        lines = "\n".join(made.authorized_keys()).replace(gate.PATH, f"cd {tmp_path}; {script}")
        sshd.authorized_keys.write_text(lines.replace(':22"', f':{sshd.port}"'))
        transport = SlurmSite(ssh="login", ssh_config=sshd.ssh_config, action_key=tmp_path / "action_key").transport()
        try:
            assert (await transport.run([ECHO(word="a", text=TEXT)], "node1"))[0].stdout == f"a\0{TEXT}"
            assert (await transport.run([TOUCH()], "node1"))[0].ok
        finally:
            await transport.close()
        shell = subprocess.run(["ssh", "-F", sshd.ssh_config, "login", "id"], capture_output=True, text=True)
    assert (shell.returncode, shell.stdout) == (REFUSED, "")
    assert "gives no shell" in shell.stderr


def test_no_module_that_defines_a_command_is_missed():
    sources = [path for top in ("handlers", "templates", "bot", "diagnostics") for path in (ROOT / top).rglob("*.py")]
    defining = [path for path in sources if re.search(r"(?<![a-zA-Z])Command\(", path.read_text())]
    names = {".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") for path in defining}
    assert "diagnostics.mesos.why_node" in names
    assert names <= set(gate.module_names())


def test_every_change_belongs_to_an_action():
    named = {each for kind in KINDS.values() for action in kind.offered_actions.values() for each in action.commands}
    assert named == {each for each in shell_commands() if each.changes}


def test_the_catalogue_fits_the_gates_grammar():
    for each in shell_commands():
        assert re.fullmatch(r"[a-z0-9_.-]+", each.id)
        assert not (each.changes and each.root_helps)
        for name, pattern in each.params.items():
            assert re.fullmatch(r"[a-z][a-z0-9_]*", name), each.id
            assert name not in ("mark", "fence", "arg")
            assert not re.search(r"\\[A-Za-z0-9]|\(\?|[*+?}]\?|\n", pattern), f"grep -E reads {pattern} otherwise"


def test_a_probe_that_may_run_as_root_takes_only_numbers_or_words_from_a_list():
    for each in shell_commands():
        for pattern in each.params.values() if each.root_helps or each.owner_helps else ():
            assert pattern in (NUMBER, JOB_ID) or re.fullmatch(r"([\w|()-]|\\\.)+", pattern), each.id


def test_the_command_prints_a_sound_script_for_the_enabled_actions(tmp_path):
    settings = tmp_path / "drainbot.toml"
    settings.write_text('[clusters.a]\nssh = "bot@login"\nssh_config = "/dev/null"\nactions = ["restart-munged"]')
    program = [Path(sys.executable).with_name("drainbot"), "gate", "--config", settings, "--nodes", "n[1-2]"]
    text = subprocess.run(program, capture_output=True, text=True, check=True).stdout
    assert "#   bot ALL=(root) NOPASSWD: /usr/bin/systemctl restart munge\n" in text
    assert 'permitopen="n1:22",permitopen="n2:22",command=' in text
    assert "slurm.resume) kind=disabled" in text
    assert "State=RESUME" not in text
    assert all(f"    {each.id})" in text for each in shell_commands())
    assert shutil.which("shellcheck"), "install shellcheck"
    subprocess.run(
        ["shellcheck", "--severity=warning", "--exclude=SC2046,SC2163", "-"], input=text.encode(), check=True
    )


def test_a_read_only_gate_has_one_key_and_may_need_no_sudo():
    made = Gate(account="bot", jump_to=(), use_sudo=False)
    assert made.authorized_keys() == [f'restrict,command="{gate.PATH} read" READ_PUBLIC_KEY']
    assert made.sudoers() == []


@pytest.mark.parametrize("account", ["", "ALL", "%wheel", "a b", "a\nb"])
def test_an_account_that_sudoers_would_misread_is_refused(account):
    with pytest.raises(BadInput, match="not an account name"):
        Gate(account=account)
