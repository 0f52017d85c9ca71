"""Write api.md from the docstrings: `python docs/make_reference.py`."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import cosegd

PAGE = Path(__file__).with_name("api.md")
_CLASSES = (
    "api.results:Results",
    "api.selection:Selection",
    "results.result:Result",
    "results.instances:Instance",
    "api.class_model:ClassModel",
    "api.class_model:Prediction",
    "corrections.importing:Corrected",
    "api.corrections:Corrections",
    "corrections.held:Correction",
    "results.filters:Filters",
    "api.jobs:JobOptions",
    "export:ExportOptions",
    "export.folder:Exported",
    "evaluation:EvaluateOptions",
    "evaluation:Scores",
    "engine.summary:Summary",
    "results.status:Status",
)
_HEAD = """# API reference

<!-- Made by make_reference.py from the docstrings. -->

The functions are in `cosegd`, and the classes are what they return or take.
[Results in Python](python.md) is the guide.
Every error that you can act on is a `cosegd.CosegdError`.
"""


def _call(function: Any) -> str:
    """As the source has it, without the annotations: the docstring gives the types."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(definition, ast.FunctionDef)
    for node in ast.walk(definition.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"{definition.name}({re.sub('^self(, )?', '', ast.unparse(definition.args))})"


def _markdown(documented: Any) -> str:
    """numpydoc's sections as lists."""
    text = inspect.cleandoc(documented.__doc__ or "").replace("``", "`")
    summary, *sections = re.split(r"^(\w+)\n-+\n", text, flags=re.MULTILINE)
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
            continue
        items = []
        for head, meaning in re.findall(r"^(\S.*)\n?((?: +.*\n?)*)", body, re.MULTILINE):
            names, _, kind = head.partition(" : ")
            meaning = " ".join(meaning.split())
            items.append(f"- `{names}`{kind and f' ({kind})'}{meaning and f': {meaning}'}")
        parts.append("\n".join([f"{title}:", *items]))
    return "\n\n".join(parts)


def _members(kind: type) -> Iterator[str]:
    """The public ones that have a docstring, in the source's order."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("cosegd")]
    found = {name: each for base in ours for name, each in vars(base).items() if name[0] != "_"}
    plain = [
        f"- `{n}`: {' '.join(p.__doc__.split())}"
        for n, p in found.items()
        if isinstance(p, property) and p.__doc__
    ]
    if plain:
        yield "\n".join(["Properties:", *plain]).replace("``", "`")
    for each in found.values():
        if inspect.isfunction(each) and each.__doc__:
            yield f"#### `{_call(each)}`\n\n{_markdown(each)}"


def reference() -> str:
    parts = [_HEAD, "## Functions"]
    for function in (getattr(cosegd, name) for name in dir(cosegd)):
        if inspect.isfunction(function):
            parts += [f"### {function.__name__}", f"`{_call(function)}`", _markdown(function)]
    parts.append("## Classes")
    for kind in (resolve_name(f"cosegd.{name}") for name in _CLASSES):
        parts += [f"### {kind.__name__}", _markdown(kind), *_members(kind)]
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
