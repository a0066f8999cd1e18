"""Takes secrets out of text before it is quoted, logged or stored, and leaves all else as it is.

Time is linear: each repeat is either bounded, or is the secret itself and so is read only once.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from hashlib import sha256

MASK = "[masked]"

_MASKED = re.compile(r"\W{0,2}\[masked(?:#[0-9a-f]{4})?\]\W{0,4}")
_QUOTE = r"""(?:\\{0,3}["']|[\u201c\u201d\u2018\u2019])"""  # also as JSON escapes it, and as Slack curls it
_WORD = r"""[^\s"'\\<>\u201c\u201d\u2018\u2019]"""
_QUOTED = r"""(?:(?<=")[^"\\\n]++|(?<=')[^'\n]++|(?<=\u201c)[^\u201d\n]++|(?<=\u2018)[^\u2019\n]++)"""
_SECRET_NAME = (
    r"(?:password|passwd|passphrase|secret|token|[_-]jwt|authtok|auth-cookie|_creds?|_credentials?"
    r"|(?:api|access|secret|private|account|shared|client|master|license|encryption|signing|auth|app)[_-]?key"
    r"|(?:storage|jobcomp|db|_|ssh|bmc|ipmi|admin|root)pass|_pwd?|\b(?:bind|root)?pw|(?<=;)pwd)"
)
_PASSWORD_IN_PROSE = (
    r"(?:pass(?:word|wd|phrase)|\btoken|(?:require|storage)pass|bindpw|munge_key|mot de passe|비밀번호|パスワード)"
)
# In a sentence, only a word of letters and digits is taken for the secret, and never a path or a setting.
_UNLIKE_A_WORD = r"(?![/~.$\[(-])(?=[!-<>-~]{0,40}?[A-Za-z])(?=[!-<>-~]{0,40}?\d)[!-~]{6,}+"
# What programs print where a secret would stand: `using password: YES`, `StoragePass = (null)`.
_NO_SECRET = r"(?!(?:\(null\)|(?:yes|no|none|null|true|false|n/a)(?![\w-])|\[masked|\$[({A-Z]))"

_OPTIONS = r"[^\n]{0,200}? "  # what stands between a program's name and one of its options
# Programs, each with the option that takes a password.
_PASSWORD_OPTIONS = "|".join(
    rf"(?:{programs})\b{_OPTIONS}{option}"
    for programs, option in {
        "mysql|mariadb|mysqldump|mysqladmin": "-p",
        "ipmitool|ipmiutil": "-P ?+",
        "i?racadm|ipmi-[a-z]+|ipmipower|ipmiconsole|ilorest|redfishtool|(?:docker|podman) login": "-p ?+",
        "ldap(?:search|add|modify|delete|whoami|passwd)": "-w ?+",
        "redis-cli": "-a ",
        "snmp(?:walk|get|set|bulkwalk)": "-[cAX] ?+",
    }.items()
)

# In each pattern the group `keep` stays, and the rest of the match goes.
_SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<keep>-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----)"
        r"(?:(?:[\s>]|\\[nr]){0,40}+"
        r"(?:(?:Proc-Type|DEK-Info): [\w,-]++|[A-Za-z0-9+/=]{16,}+|[A-Za-z0-9+/=]++(?=\s*+-)))++",
        r"(?P<keep>\bMUNGE:)[A-Za-z0-9+/=]{20,}+:?",
        r"(?P<keep>)\b(?:xox[a-z](?:\.xox[a-z])?|xapp)-[A-Za-z0-9-]{8,}+",
        # AWS's file of keys, as the console saves it: the id, and then the secret.
        r"""(?P<keep>\b(?:AKIA|ASIA)[A-Z0-9]{16}"?[,;\t :]{1,4}"?)[A-Za-z0-9/+]{30,}+""",
        r"(?P<keep>)\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
        r"(?P<keep>)\b(?:gh[pousr]_|github_pat_|glpat-|hf_|nvapi-|wandb_v1_|pypi-(?=AgE)|AIza|ya29\.|hvs\.|dckr_pat_|sk-(?:ant-|proj-|(?=\w{32})))[\w-]{20,}+",
        r"(?P<keep>)(?<![\w-])eyJ[\w-]{8,}+\.[\w-]++(?:\.[\w-]++)?",
        rf"(?P<keep>\bhooks\.slack(?:-gov)?\.com\\?/[a-z-]{{1,20}}\\?/)(?!\[masked)(?:\\/|{_WORD})++",
        rf"(?P<keep>://[^\s/:@]{{0,128}}+:)(?!\[masked)[^\s/]{{1,256}}(?=@{_WORD})",
        # A password may hold a slash; `host:8080/a@b` is a port and a path.
        rf"(?P<keep>://[^\s/:@\[]{{0,128}}+:)(?!\[masked|\d{{0,5}}/)[^\s@]{{1,256}}+(?=@{_WORD})",
        r"(?P<keep>\bhttps?://)\w{20,256}+(?=@)",
        r"(?i)(?P<keep>(?:[?&;]|\\u0026|%26|%3F)(?:x-(?:amz|goog)-(?:signature|credential|security-token)|signature|sig|ticket"
        r"""|awsaccesskeyid)(?:=|%3D))[^\s&"'\\<>|]++""",
        rf"(?i)(?P<keep>\bauthorization{_QUOTE}?: {{0,8}}{_QUOTE}?(?:bearer |basic |token[= ])"
        rf"|\bbearer (?=\S{{20}})){_WORD}++",
        rf"(?i)(?P<keep>{_SECRET_NAME}{_QUOTE}?[ \t]{{0,40}}+(?:=>|[=:])[ \t]{{0,8}}+{_QUOTE}){_NO_SECRET}{_QUOTED}",
        rf"(?i)(?P<keep>{_SECRET_NAME}(?:=|[ \t]{{1,40}}+= {{0,8}}+)){_NO_SECRET}{_WORD}\S*+",
        # A variable's name says less, so its value must be neither a path nor a count, as in `PASS=3 FAIL=0`.
        rf"(?i)(?P<keep>(?:\bpass|(?<!ssh)(?<!public)(?<!pub)(?<!wc)_key)=(?>{_QUOTE}?))(?![/~.]|\d{{1,5}}\b){_NO_SECRET}"
        rf"(?:{_QUOTED}|{_WORD}\S*+)",
        # After a colon only at the end of a line, as in YAML: `invalid token: it has expired` is a sentence.
        rf"(?im)(?P<keep>(?<!/){_SECRET_NAME}: {{1,8}}+){_NO_SECRET}{_WORD}\S{{0,2000}}+(?=[ \t\r]{{0,40}}+$)",
        rf"(?i)(?P<keep>(?<!/){_SECRET_NAME}: {{1,8}}+){_NO_SECRET}(?=[^\s\d]{{0,40}}+\d){_WORD}{{6,}}+",
        rf"(?i)(?P<keep>(?<!/){_PASSWORD_IN_PROSE}(?: for [\w.@-]{{1,40}}+(?= ?:| is))?"
        rf"(?: (?:is|was|est) | ?: {{0,8}}+|[는은は] ?| ){_QUOTE}?){_UNLIKE_A_WORD}",
        rf"(?i)(?P<keep>\bpassword(?: is | was |\(){_QUOTE}){_NO_SECRET}{_QUOTED}",
        r"(?i)(?P<keep>secret[ _]access[ _]key(?: \[[^\]\n]{0,30}\])?:? |\bapi-key:)[\w/+]{20,}+",
        r"(?i)(?P<keep><password>)(?!\[masked)[^<\n]++",
        rf"(?i)(?P<keep>(?:{_SECRET_NAME}{_QUOTE},\s{{0,40}}+{_QUOTE}value|{_QUOTE}auth){_QUOTE}: ?{_QUOTE})"
        rf"{_NO_SECRET}{_QUOTED}",
        r"(?P<keep>\becho )(?!\[masked)[^|\n]{1,200}?(?= ?\| ?(?:sudo -S|(?:sudo )?chpasswd))",
        rf"(?i)(?P<keep>--[a-z-]{{0,20}}(?:password|token|secret) {_QUOTE}?){_NO_SECRET}(?!-)(?:{_QUOTED}|{_WORD}++)",
        rf"(?P<keep>\b(?:{_PASSWORD_OPTIONS}|sshpass -p ?+)(?>{_QUOTE}?))(?!-)(?:{_QUOTED}|\S++)",
        rf"(?P<keep>\b(?:smbclient|rpcclient|smbcacls|net)\b{_OPTIONS}(?:-U ?|--user[= ])[^\s%]{{1,64}}+%)\S++",
        r"(?P<keep>\b(?:wandb|vault) login (?:--?[\w-]++(?:[= ]http\S++)? ){0,4}+)(?=\S{0,60}\d)[\w.-]{8,}+",
        rf"(?P<keep>(?:\bcurl\b[^\n]{{0,200}}? (?:-u|--user) |--http_credentials[= ])"
        rf"{_QUOTE}?[^\s:]{{1,64}}+:){_WORD}++",
        rf"(?i)(?P<keep>\bidentified by {_QUOTE}){_QUOTED}",
    )
]


def mask(text: str) -> str:
    """The text with tokens, passwords, keys and the signatures of URLs replaced by `MASK`."""
    return _replace(text, lambda _: MASK)


@lru_cache(maxsize=16384)
def mask_reason(text: str) -> str:
    """As `mask`, but each mask carries a checksum, so that a reason whose secret was changed is a different reason.

    The checksum has 16 bits, which is too few to tell one guess at a password from thousands of others.
    """
    return _replace(text, lambda secret: f"{MASK[:-1]}#{sha256(secret.encode(errors='replace')).hexdigest()[:4]}]")


def _replace(text: str, stand_in: Callable[[str], str]) -> str:
    def replaced(match: re.Match[str]) -> str:
        secret = match[0][len(match["keep"]) :]
        return match[0] if _MASKED.fullmatch(secret) else match["keep"] + stand_in(secret)

    for pattern in _SECRETS:
        text = pattern.sub(replaced, text)
    return text
