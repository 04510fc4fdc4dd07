"""A self-contained HTML page with the transcript, audio, scripts and styles. Its CSP blocks other resources."""

import hashlib
import io
import json
from base64 import b64encode
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from rolecall.formats import json as json_format
from rolecall.formats import txt
from rolecall.transcript import Transcript

if TYPE_CHECKING:
    from rolecall.audio import AudioSource

ASSET_DIRECTORY = Path(__file__).with_name("page")
"""The scripts and styles, which the server's application shares."""
_SCRIPTS = ("dom.js", "timeline.js", "summary.js", "text.js", "search.js", "viewer.js", "standalone.js")


def render(transcript: Transcript, audio: AudioSource | None = None, *, redacted: bool = False) -> str:
    """Return the page, with `audio` compressed and embedded if given. See `write_playback` for `redacted`."""
    audio_buffer = io.BytesIO()
    if audio is not None:
        from rolecall.formats.playback import write_playback

        write_playback(transcript, audio, audio_buffer, redacted=redacted)
    script = "\n".join(_read_asset(name) for name in _SCRIPTS)
    style = _read_asset("page.css")
    policy = (
        f"default-src 'none'; script-src {_compute_csp_hash(script)}; style-src {_compute_csp_hash(style)};"
        " media-src blob:; img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    document = json.dumps(json.loads(json_format.render(transcript)), separators=(",", ":")).replace("<", r"\u003c")
    return _read_asset("standalone.html").format(
        policy=policy,
        title=escape(transcript.name),
        style=style,
        text=escape(txt.render(transcript)),
        document=document,
        audio=b64encode(audio_buffer.getvalue()).decode(),
        script=script,
    )


def _read_asset(name: str) -> str:
    return (ASSET_DIRECTORY / name).read_text(encoding="utf-8")


def _compute_csp_hash(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
