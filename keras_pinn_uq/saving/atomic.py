"""Files and folders that are written aside, and take an earlier one's place only when whole."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

_SCRATCH = ".writing-"  # TF Serving passes over a folder whose name is no number


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of the file `path` only if all goes well."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=path.parent) as scratch:
        new = Path(scratch, path.name)
        yield new
        _inherit_access(path, new)
        os.replace(new, path)


@contextlib.contextmanager
def replacing_folder(path: Path, entries: Sequence[str]) -> Iterator[Path]:
    """An empty folder whose `entries` take the place of those in `path` only if all goes well.

    The first entry makes the folder loadable. Whatever else `path` holds stays.
    """
    path = path.resolve()
    if path.is_file():
        raise NotADirectoryError(f"{path} is a file, but an export is a folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    whole = not path.exists() or (
        {*os.listdir(path)} <= {*entries}
        and os.access(path.parent, os.W_OK)
        and not (path.is_mount() or path == Path.cwd())
    )
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=path.parent if whole else path) as aside:
        new, old = Path(aside, "new"), Path(aside, "old")
        new.mkdir()
        yield new
        for written in [*new.rglob("*"), new]:
            _inherit_access(path / written.relative_to(new), written)
        if whole:
            _rename_all([(path, old), (new, path)])
        else:
            old.mkdir()
            out = [(path / name, old / name) for name in entries]
            _rename_all(out + [(new / name, path / name) for name in reversed(entries)])


def _rename_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Move each source that exists. If one move fails, those before it are undone."""
    with contextlib.ExitStack() as undo:
        for source, target in moves:
            if source.exists():
                source.rename(target)
                undo.callback(target.rename, source)
        undo.pop_all()


def _inherit_access(old: Path, new: Path) -> None:
    if old.exists():
        with contextlib.suppress(PermissionError, AttributeError):  # not ours to give; Windows
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
        shutil.copymode(old, new)
