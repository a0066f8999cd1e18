"""Downloads the files that people attach. The bot's token goes only to Slack."""

from functools import partial
from typing import Any
from urllib.parse import urljoin, urlsplit

import aiohttp

from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.words import clip
from handlers.slack.workspace import Workspace

File = dict[str, Any]

_MOST_REDIRECTS = 3


async def described(workspace: Workspace, file: File) -> File:
    """In a Slack Connect channel, an event gives only the file's id."""
    if file.get("file_access") == "check_file_info":
        return dict((await workspace.call("files.info", file=file["id"]))["file"])
    return file


async def download(workspace: Workspace, file: File, most_bytes: int) -> bytes:
    data: bytes = await workspace.attempt("the download", partial(_fetch, workspace, file, most_bytes))
    return data


async def _fetch(workspace: Workspace, file: File, most_bytes: int) -> bytes:
    """Enterprise Grid redirects to another of Slack's hosts, to which aiohttp would not pass the token on."""
    url, client = file.get("url_private", ""), workspace.client
    headers = {"Authorization": f"Bearer {client.token}"}
    for _ in range(_MOST_REDIRECTS + 1):
        if not _is_under(url, client.base_url):
            raise BadInput("That file is not stored in Slack; paste its text, or attach the file itself.")
        async with workspace.session.get(url, headers=headers, allow_redirects=False, proxy=client.proxy) as reply:
            if reply.status >= 500:
                reply.raise_for_status()
            if "Location" in reply.headers:
                url = urljoin(url, reply.headers["Location"])
                continue
            # To an app without access, Slack sends its sign-in page with status 200.
            if reply.status != 200 or (reply.content_type == "text/html" and file.get("mimetype") != "text/html"):
                break
            return await _body(reply, most_bytes)
    name = clip(file.get("name", "that file"), 60)
    raise CannotAnswer(f"Slack does not let me read {name}; paste its text, or send me the file in a direct message.")


def _is_under(url: str, api_url: str) -> bool:
    address, api = urlsplit(url), urlsplit(api_url)
    return address.scheme == api.scheme and f".{address.hostname}".endswith(f".{api.hostname}")


async def _body(reply: aiohttp.ClientResponse, most_bytes: int) -> bytes:
    data = bytearray()
    async for chunk in reply.content.iter_any():
        data += chunk
        if len(data) > most_bytes:
            raise BadInput(f"That file is over {most_bytes // 10**6} MB; run drainbot explain on it instead.")
    return bytes(data)
