"""A digest of what a method's source says, which is the same on every machine and Python."""

import ast
from pathlib import Path

import cosegd
from cosegd.store.keys import digest

_COMPUTING = ("cosegd.methods.", "cosegd.image.", "cosegd.models.")
_COMPUTING_NOTHING = {
    *(f"cosegd.methods.{name}" for name in ("options", "recipe", "registry", "stages")),
    *(f"cosegd.models.{name}" for name in ("delivery", "weights")),
}
_IGNORED_FIELDS = {"annotation", "returns", "kind", "ctx"}


def code_digest(*roots):
    """Of the named modules, and of all the mathematics that they import."""
    outlines, waiting = {}, list(roots)
    while waiting:
        name = waiting.pop()
        file = Path(cosegd.__file__).parents[1].joinpath(*name.split(".")).with_suffix(".py")
        wanted = name.startswith(_COMPUTING) and name not in _COMPUTING_NOTHING
        if wanted and name not in outlines and file.is_file():
            tree = ast.parse(file.read_bytes())
            outlines[name] = outline(tree)
            waiting += _imported(tree)
    assert set(roots) <= set(outlines), f"not all of {roots} exist"
    return digest(outlines)


def _imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{each.name}" for each in node.names))
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


def outline(node):
    """A syntax tree as JSON, without its docstrings, annotations and error messages."""
    if isinstance(node, list):
        return [outline(each) for each in node if not _is_remark(each)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.Raise):
        return "raise"
    if not isinstance(node, ast.AST):
        return node
    fields = {key: outline(v) for key, v in ast.iter_fields(node) if key not in _IGNORED_FIELDS}
    # Newer Pythons add fields that are empty in older code, and empty pieces to f-strings.
    if isinstance(node, ast.JoinedStr):
        fields["values"] = [piece for piece in fields["values"] if piece != "''"]
    return [type(node).__name__, {key: value for key, value in fields.items() if value}]


def _is_remark(node):
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
