"""The parts of an HTML page that needs no other file. Each takes plain text, and escapes it."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import cv2
import numpy as np

_STYLE = """body{font:15px/1.5 system-ui,sans-serif;max-width:1020px;margin:2em auto;padding:0 1em;color:#222}
h2{margin:1.6em 0 .4em}img{max-width:100%}figure{margin:1em 0}figcaption{font-size:13px;
word-break:keep-all;overflow-wrap:anywhere}
code{white-space:nowrap}
pre{background:#f4f4f4;padding:.5em .8em;white-space:pre-wrap;overflow-wrap:anywhere;user-select:all;font-size:13px}
table{border-collapse:collapse;font-size:14px;margin:1em 0;font-variant-numeric:tabular-nums}
td,th{padding:.15em 1.2em .15em 0;text-align:left;border-bottom:1px solid #ddd;vertical-align:top}
td{overflow-wrap:break-word}.wide{overflow-x:auto}.lead{font-size:19px}small{display:block;color:#666;font-size:12px}
.gallery{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(var(--width),100%),1fr));gap:14px 12px}
.gallery figure{margin:0}.gallery img{display:block}
.matrix td,.matrix th{min-width:1.9em;padding:.2em;border:1px solid #eee;text-align:center;vertical-align:bottom}
.matrix th{font-weight:400;white-space:nowrap}.matrix th:first-child{text-align:right}
.matrix span{writing-mode:vertical-rl;text-orientation:sideways;rotate:180deg;display:inline-block}
.warning{border-left:4px solid #d55e00;background:#fdf1e7;padding:.4em .8em}"""


def page(title: str, sections: Mapping[str, str]) -> str:
    """`sections` has each heading's HTML. Empty ones are left out, and an empty heading isn't shown."""
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
    body = "".join((name and f"<h2>{escape(name)}</h2>") + content for name, content in sections.items() if content)
    return f'<!doctype html><html lang="en">{head}<style>{_STYLE}</style><h1>{escape(title)}</h1>{body}'


def paragraph(text: str, is_warning: bool = False) -> str:
    html = re.sub("`(gluon-models [^`]*)`", r"<code>\1</code>", escape(text))
    return f'<p class="warning">{html}</p>' if is_warning else f"<p>{html}</p>"


def render_command(command: str) -> str:
    """Return a shell command as a block that one click selects."""
    return f"<pre>{escape(command)}</pre>"


def lead(text: str) -> str:
    return f'<p class="lead">{escape(text)}</p>'


def heading(text: str) -> str:
    return f"<h3>{escape(text)}</h3>"


def table(rows: Iterable[Sequence[Any]], header: Sequence[str] = ()) -> str:
    def line(tag: str, values: Sequence[Any]) -> str:
        texts = (f"{value:.3f}" if isinstance(value, float) else escape(str(value)) for value in values)
        return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"

    return f'<div class="wide"><table>{line("th", header)}{"".join(line("td", row) for row in rows)}</table></div>'


def embedded(content: bytes, kind: str, alt: str) -> str:
    """Return an encoded picture of the `kind` jpeg, png or svg+xml."""
    return f'<img alt="{escape(alt)}" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'


def picture(image: np.ndarray, caption: str, note: str = "") -> str:
    """Return a BGR image over its caption, with `note`, such as its file's name, in small print."""
    options = [cv2.IMWRITE_JPEG_QUALITY, 85, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    shown = embedded(cv2.imencode(".jpg", image, options)[1].tobytes(), "jpeg", caption)
    return f"<figure>{shown}<figcaption>{escape(caption)}<small>{escape(note)}</small></figcaption></figure>"


def gallery(pictures: Iterable[str], least_width: int = 170) -> str:
    """Lay out what `picture` returns in a grid."""
    cells = "".join(pictures)
    return cells and f'<div class="gallery" style="--width:{least_width}px">{cells}</div>'
