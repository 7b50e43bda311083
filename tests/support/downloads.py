from typer.testing import CliRunner

from memtax.cli import app
from memtax.config import read_config


def command(*arguments):
    return CliRunner().invoke(app, ["download", *map(str, arguments)])


def files_in(folder):
    """The visible files, from the folder."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path) for path in paths if not any(part.startswith(".") for part in path.parts)}


def pasted(lines, folder):
    """The config that results from pasting the lines into a new project."""
    folder.mkdir(exist_ok=True)
    (folder / "memtax.toml").write_text(lines, encoding="utf-8")
    return read_config(folder / "memtax.toml")
