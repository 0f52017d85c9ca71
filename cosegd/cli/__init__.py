"""The `cosegd` command. Each subcommand is a module here with a `command` in it."""

import atexit
import gc
import io
import os
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from cosegd.collector import pause_collection_at_start
from cosegd.errors import CosegdError, UsageError
from cosegd.text import printable
from cosegd.version import __version__


class _Commands(click.Group):
    """Modules import their heavy libraries inside the command, so `--help` stays quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(__path__))
        return sorted(name.replace("_", "-") for name in names if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def cosegd() -> None:
    """Turn images that only have a class name into object masks."""


def _fail(message: object, status: int) -> None:
    click.echo(f"cosegd: {printable(message)}", err=True)
    sys.exit(status)


class _Forgiving(io.FileIO):
    """A job of days must not end because whoever read its progress has gone."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _forgive_stderr() -> None:
    if sys.stderr is None:  # it was closed, and the next file to be opened would take its place
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    elif sys.stderr is not sys.__stderr__ or os.isatty(2):
        return
    raw = _Forgiving(2, "w", closefd=False)
    sys.stderr = io.TextIOWrapper(raw, errors="backslashreplace", write_through=True)


def main() -> None:
    pause_collection_at_start()
    atexit.register(gc.freeze)  # or Python would search every object for garbage as it ends
    _forgive_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(cosegd.main(prog_name="cosegd", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted; the same command resumes", 1)
    except (CosegdError, OSError) as error:
        _fail(error, 2 if isinstance(error, UsageError) else 1)
