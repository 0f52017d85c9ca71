from functools import partial
from typing import Any

import click

from cosegd.cli._job import job_options, print_summary, split_names
from cosegd.engine.request import Request
from cosegd.methods import registry
from cosegd.methods.options import RECIPES, Options


@click.command("run")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--store", required=True, metavar="DIR", help="Where results are kept.")
@click.option("--classes", multiple=True, metavar="A,B", help="Names, wnids, words or a file.")
@click.option("--words", metavar="FILE", help="LOC_synset_mapping.txt or words.txt.")
@click.option("--limit", type=int, metavar="N", help="Take each class's first N paths.")
@click.option("--recipe", type=click.Choice(RECIPES), default="semantic", show_default=True)
@click.option("--preset", metavar="fast|default|best", help="Trade time for accuracy.")
@click.option("--weights", metavar="REPO_OR_DIR", help="Another DINOv2 model.")
@click.option("--group-size", type=int, metavar="N", help="The largest group; 1 means no links.")
@click.option("--parts", type=int, metavar="K", help="paper: K labels shared across a group.")
@click.option("--literal", is_flag=True, help="paper: the method exactly as it is printed.")
@job_options
def command(
    classes: tuple[str, ...], recipe: str, strict: bool, as_json: bool, **rest: Any
) -> None:
    """Find each class's object in its images. The same command resumes a stopped job."""
    from cosegd.engine.job import raise_if_failed, run_job

    names = ("weights", "preset", "group_size", "parts", "literal")
    options = Options(**{name: rest.pop(name) for name in names})
    request = Request(classes=split_names(classes) if classes else None, **rest)
    summary = run_job(request, partial(registry.build, recipe, options))
    print_summary(summary, as_json=as_json)
    raise_if_failed(summary, strict=strict)
