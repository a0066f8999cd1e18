"""What happens to output on its way into a thread must not change the finding."""

import html
import json
import random
import re
import textwrap

import pytest

from diagnostics.paste import known
from tests.diagnostics.paste.cases import PASTES, causes

# Left out: what is read by its case or by its columns, as a node's reason, a table of nodes and a job's record are.
EXAMPLES = [each.example for each in known.signatures().signatures if each.cause != "unknown"]
TEXTS = [*(paste["text"] for paste in PASTES if paste["id"] not in ("t2-05", "t2-16", "t2-53")), *EXAMPLES]
PROSE = [
    "안녕하세요, 노드가 갑자기 안 됩니다. 아래 로그를 봐 주세요.",
    "お疲れ様です。ジョブが始まりません。ログは以下の通りです。",
    "Bonjour, depuis ce matin j’ai cette erreur sur les nœuds :",
]


def prefixed(prefix):
    return lambda text, rng: "\n".join(prefix + line for line in text.split("\n"))


def wrapped(text, rng):
    width = rng.choice([60, 72, 76, 80, 100])
    return "\n".join(
        textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False) for line in text.split("\n")
    )


def wrapped_by_a_terminal(text, rng):
    width = rng.choice([80, 100, 120, 132])
    return "\n".join(line[at : at + width] for line in text.split("\n") for at in range(0, len(line) or 1, width))


def coloured(text, rng):
    return re.sub(r"\w+", lambda word: f"\x1b[0;1;31m{word[0]}\x1b[0m" if rng.random() < 0.2 else word[0], text)


def curled(text, rng):
    return re.sub(r'"([^"\n]*)"', r"“\1”", text).replace("'", "’").replace("  ", " \u00a0")


def escaped_by_slack(text, rng):
    linked = re.sub(r"\b(slurm\.conf|gres\.conf|munge\.service)\b", r"<http://\1|\1>", html.escape(text, quote=False))
    return f"```{linked}```"


def with_a_stray_byte(text, rng):
    at = rng.randrange(len(text))
    return text[:at].encode() + rng.choice([b"\xff", b"\xe9", b"\0", b"\x80"]) + text[at:].encode()


LAYOUTS = {
    "wrapped": wrapped,
    "wrapped by a terminal": wrapped_by_a_terminal,
    "lower case": lambda text, rng: text.lower(),
    "upper case": lambda text, rng: text.upper(),
    "coloured": coloured,
    "curly quotes": curled,
    "prose around": lambda text, rng: f"{rng.choice(PROSE)}\n{text}\n{rng.choice(PROSE)}",
}
PREFIXES = {
    "quoted": prefixed("> "),
    "quoted twice": prefixed(">> "),
    "syslog": prefixed("Mar  2 04:10:11 log1 relay[811]: "),
    "compose": prefixed("service-1  | "),
    "ci": prefixed("2025-03-02T04:10:11.1234567Z "),
}
CARRIERS = {
    "json": lambda text, rng: json.dumps({"log": text}),
    "json twice": lambda text, rng: json.dumps({"body": json.dumps({"log": text})}),
    "ansible": lambda text, rng: "fatal: [ctl]: FAILED! => " + json.dumps({"rc": 1, "stderr": text}),
    "slack": escaped_by_slack,
    "crlf": lambda text, rng: text.replace("\n", "\r\n"),
    "utf-16": lambda text, rng: text.encode("utf-16"),
}
MANGLINGS = LAYOUTS | PREFIXES | CARRIERS | {"stray byte": with_a_stray_byte}


def changed(texts, choose, seed):
    """The texts whose first finding changes, each with what was done to it."""
    rng, wrong = random.Random(seed), []
    for text in texts:
        names, mangled = choose(rng), text
        for name in names:
            mangled = MANGLINGS[name](mangled, rng)
        if causes(mangled)[:1] != causes(text)[:1]:
            wrong.append((names, mangled))
    return wrong


def one_of_each(rng):
    return [rng.choice(list(group)) for group in (LAYOUTS, PREFIXES, CARRIERS)]


@pytest.mark.parametrize("name", MANGLINGS)
def test_one_mangling(name):
    assert changed(random.Random(name).sample(TEXTS, 40), lambda rng: [name], seed=1) == []


def test_manglings_on_top_of_each_other():
    assert changed(TEXTS, one_of_each, seed=1) == []


@pytest.mark.long
@pytest.mark.parametrize("name", MANGLINGS)
def test_every_text_under_one_mangling(name):
    assert changed(TEXTS, lambda rng: [name], seed=2) == []


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2, 12))
def test_more_manglings_on_top_of_each_other(seed):
    assert changed(TEXTS, one_of_each, seed) == []
