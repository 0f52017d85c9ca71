"""`cosegd run`."""

from typing import Any, get_args

import click

from cosegd.cli._job import class_options, job_options, print_summary
from cosegd.cli._sources import source_options
from cosegd.methods.options import RECIPES, Reference, Refiner


@click.command("run")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--store", required=True, metavar="DIR", help="Where results are kept.")
@class_options
@click.option("--recipe", type=click.Choice(RECIPES), default="semantic", show_default=True)
@click.option("--preset", metavar="fast|default|best", help="Trade time for accuracy.")
@click.option(
    "--refine", type=click.Choice(get_args(Refiner)), help="Outlines and instances from SAM 2.1."
)
@click.option(
    "--reference",
    type=click.Choice(get_args(Reference)),
    default="auto",
    show_default=True,
    help="Whether the other classes serve as counter-examples.",
)
@click.option("--refit", is_flag=True, help="Fit again where the reference would now differ.")
@click.option("--keep-models", is_flag=True, help="Use the stored models: no earlier mask changes.")
@click.option("--weights", metavar="REPO_OR_DIR", help="Another DINOv2 model, or fetched weights.")
@click.option("--group-size", type=int, metavar="N", help="The largest group; 1 means no links.")
@click.option("--parts", type=int, metavar="K", help="paper: K labels shared across a group.")
@click.option("--literal", is_flag=True, help="paper: the method exactly as it is printed.")
@source_options
@job_options
def command(strict: bool, as_json: bool, **options: Any) -> None:
    """Find each class's object in its images. The same command resumes a stopped job."""
    from cosegd.api.starting import start_run
    from cosegd.engine.summary import raise_if_failed

    summary = start_run(**options)
    print_summary(summary, as_json=as_json)
    raise_if_failed(summary, strict=strict)
