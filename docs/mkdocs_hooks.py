"""MkDocs hooks: give the site the repository's layout, and generate the API and command references."""

import argparse
import html
import logging
import re
from importlib import import_module
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from gluon_models.cli.arguments import make_parser

REPOSITORY_ROOT = Path(__file__).parent.parent
SITE_FILE_PATTERNS = (
    "README*.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "LICENSE",
    "docs/*.md",
    "docs/*.jpg",
    "docs/*.png",
    "gluon_models/pretrained/*/README.md",
    "gluon_models/utils/font/OFL.txt",
)
PUBLIC_PACKAGES = ("gluon_models", "gluon_models.core", "gluon_models.data")
API_LIST_ITEM = re.compile(r"^- `(gluon_models\.[\w.]+)`$", re.MULTILINE)
log = logging.getLogger("mkdocs.hooks")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add each file under its path in the repository, so that a relative link works both there and on the site."""
    site_files = [file for file in files if file.src_dir != config.docs_dir]  # The theme's assets.
    for pattern in SITE_FILE_PATTERNS:
        for path in sorted(REPOSITORY_ROOT.glob(pattern)):
            relative_path = path.relative_to(REPOSITORY_ROOT).as_posix()
            site_files.append(File(relative_path, str(REPOSITORY_ROOT), config.site_dir, config.use_directory_urls))
    return Files(site_files)


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Expand the two reference pages."""
    if page.file.src_uri == "docs/api.md":
        check_exports_listed(markdown)
        return API_LIST_ITEM.sub(r"::: \1\n", markdown)
    if page.file.src_uri == "docs/cli.md":
        return f"{markdown}\n{format_commands(make_parser())}"
    return markdown


def check_exports_listed(markdown: str) -> None:
    """Log a warning, which fails a strict build, for each export of `PUBLIC_PACKAGES` that `markdown` omits."""
    exported_names = {f"{package}.{name}" for package in PUBLIC_PACKAGES for name in import_module(package).__all__}
    for name in sorted(exported_names - set(API_LIST_ITEM.findall(markdown))):
        log.warning("docs/api.md does not list %s. Add the line: - `%s`", name, name)


def format_commands(parser: argparse.ArgumentParser) -> str:
    """Return a Markdown section for each subcommand of `parser`."""
    (subparsers,) = (action for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    return "\n".join(format_command(name, subparser) for name, subparser in subparsers.choices.items())


def format_command(name: str, parser: argparse.ArgumentParser) -> str:
    """Return the description, the usage line and the table of arguments of one subcommand."""
    formatter, description = parser._get_formatter(), parser.description or name
    actions = [action for action in parser._actions if action.dest != "help" and action.help != argparse.SUPPRESS]
    usage = parser.format_usage().removeprefix("usage: ").replace("\n" + " " * len("usage: "), "\n")
    lines = [f"## {name}", "", f"{description[0].upper()}{description[1:]}.", "", f"```text\n{usage}```", ""]
    if actions:
        lines += ["| Argument | Description |", "|---|---|"]
    for action in actions:
        help_text = formatter._expand_help(action) if action.help else ""
        lines.append(f"| `{formatter._format_action_invocation(action)}` | {escape_table_cell(help_text)} |")
    return "\n".join([*lines, ""])


def escape_table_cell(text: str) -> str:
    """Escape the HTML and Markdown syntax in `text`, except in code spans."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [re.sub(r"[\\|*_\[\]]", r"\\\g<0>", html.escape(part, quote=False)) for part in parts[::2]]
    return "".join(parts)
