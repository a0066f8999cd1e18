"""What people type and paste, made plain."""

import re
import unicodedata

from diagnostics.errors import BadInput

MOST_CHARACTERS = 4000

_LINK = re.compile(r"<(?:https?://|mailto:|tel:)([^<>|]*)(?:\|([^<>]*))?>")
_DASHES = dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2014\u2212"), "-")
_WRAPPED = re.compile(r"(?<![^\s,])([*_~])(\S|\S[^*~]{0,500}?\S)\1(?![^\s,])")
_JOB = re.compile(r"(?:job ?(?:id)?[ =:]*)?#?([1-9][0-9]{0,9}(?:_[0-9]{1,10})?)(?:\+[0-9]+)?", re.IGNORECASE)
_FIELD = re.compile(r"(?<![^\s,])(?:NodeName|Nodes?|NodeList|Partition(?:Name)?)=", re.IGNORECASE)


def from_slack(text: str) -> str:
    """Undoes what Slack does to a message: links first, then the three entities, `&amp;` last."""
    text = _LINK.sub(lambda link: link[2] or link[0][1:-1].removeprefix("mailto:"), text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def job_id(text: str) -> str:
    """`4812` or `4812_7`, if the text names one job. A part of a heterogeneous job stands for the whole."""
    return match[1] if (match := _JOB.fullmatch(text)) else ""


def tidy(text: str) -> str:
    """For names and ids, not for prose: drops quotes, backticks, emphasis, odd spaces and closing punctuation."""
    if len(text) > MOST_CHARACTERS:
        raise BadInput(f"That is more than {MOST_CHARACTERS:,} characters; write a long list like node[001-500].")
    text = unicodedata.normalize("NFKC", text).translate(_DASHES)
    text = "".join(character for character in text if unicodedata.category(character) != "Cf")
    text = re.sub("[`\"'\u2018\u2019\u201c\u201d]", "", text).rstrip("?!.,;: \n")
    return " ".join(_FIELD.sub("", _WRAPPED.sub(r"\2", text)).split())
