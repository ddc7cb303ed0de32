"""Finding, reading and safely writing files."""

import mmap
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gluon_models.utils.errors import UserError

PathLike = str | os.PathLike[str]
_MAX_UNMAPPED_BYTES = 1 << 14  # Mapping a small file takes longer than reading it.
_STAGING = ".partial"  # Hidden, so that no reader of sets looks inside.


def natural_key(path: PathLike) -> list[str]:
    """Return a sort key that puts `frame2` before `frame10`."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(24), str(path)), str(path)]


def walk(root: Path, strict: bool = True) -> Iterator[Path]:
    """Yield every file below `root`, following links, without hidden files and system clutter.

    A folder that can't be listed is an error if `strict`, and is otherwise passed over.
    """
    seen = set()

    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename}: can't be listed ({error.strerror}).")

    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=refuse if strict else None):
        real = os.path.realpath(folder)
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted((s for s in subfolders if not s.startswith((".", "__MACOSX"))), key=natural_key)
        directory = Path(folder)
        yield from (directory / name for name in sorted(names, key=natural_key) if not name.startswith("."))


def read_bytes(path: Path, limit_mb: int) -> bytes:
    try:
        if path.stat().st_size > limit_mb << 20:
            raise UserError(f"{path}: larger than the limit of {limit_mb} MB for such a file.")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: can't be read ({error.strerror}).") from error


def read_small_file(path: Path) -> bytes | None:
    """Return the file's content, or None if it exceeds _MAX_UNMAPPED_BYTES or is unreadable."""
    try:
        with open(path, "rb", buffering=0) as file:
            content = file.read(_MAX_UNMAPPED_BYTES + 1)
    except OSError:
        return None
    return content if len(content) <= _MAX_UNMAPPED_BYTES else None


def holds(path: Path, pattern: bytes) -> bool:
    """Return whether the regular expression occurs in the file, of whatever size. False if it is unreadable."""
    if (small_content := read_small_file(path)) is not None:
        return re.search(pattern, small_content) is not None
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return re.search(pattern, content) is not None
    except (OSError, ValueError):
        return False


def read_text(path: Path, limit_mb: int = 64) -> str:
    try:
        return read_bytes(path, limit_mb).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: its encoding is not UTF-8. Save it again as UTF-8.") from error


def write_atomically(path: Path, content: bytes | str) -> None:
    """Write `path` so that a crash or a full disk leaves either the old file or the whole new one."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise UserError(f"{path}: can't be written ({error.strerror}).") from error


def refuse_existing(path: Path) -> None:
    if path.is_file() or (path.is_dir() and any(child.name != _STAGING for child in path.iterdir())):
        raise UserError(f"{path}: exists already, and won't be written over. Choose another name, or remove it.")


@contextmanager
def staged_folder(folder: Path) -> Iterator[Path]:
    """Yield a place to write in. What it holds appears in the new or empty `folder` only once all of it is written."""
    refuse_existing(folder)
    was_there, staging = folder.exists(), folder / _STAGING / "files"
    try:
        with _lock_staging_directory(folder):
            refuse_existing(folder)  # Another process may have finished before the lock was acquired.
            shutil.rmtree(staging, ignore_errors=True)  # What a killed command left.
            staging.mkdir()
            yield staging
            # Split lists come before the images they hold out.
            for child in sorted(staging.iterdir(), key=Path.is_dir):
                child.rename(folder / child.name)
    except OSError as error:
        raise UserError(f"{folder}: can't be written ({error.strerror}).") from error
    finally:
        if not was_there and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


@contextmanager
def _lock_staging_directory(output_directory: Path) -> Iterator[None]:
    """Create and lock the staging directory of `output_directory`, and delete it on exit."""
    from filelock import FileLock, Timeout  # Slow to import, and prediction does not need it.

    staging_directory = output_directory / _STAGING
    staging_directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(staging_directory / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise UserError(f"{output_directory}: another command is writing to it. Choose another directory.") from error
    try:
        yield
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
        lock.release()
        if os.name == "nt":  # Windows cannot delete the lock file while it is open.
            with suppress(OSError):
                Path(lock.lock_file).unlink(missing_ok=True)
                staging_directory.rmdir()
