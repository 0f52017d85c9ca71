"""`cosegd predict`."""

from typing import Any, get_args

import click

from cosegd.cli._job import class_options, job_options, print_summary
from cosegd.cli._sources import source_options
from cosegd.methods.options import Refiner


@click.command("predict")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--models", required=True, metavar="STORE", help="The store whose models are used.")
@click.option("--store", required=True, metavar="DIR", help="Where results are kept.")
@click.option("--unlabelled", is_flag=True, help="The images have no class: find their classes.")
@class_options
@click.option(
    "--refine",
    type=click.Choice(get_args(Refiner)),
    help="Refine, even if the models' job did not.",
)
@click.option("--weights", metavar="REPO_OR_DIR", help="Where the same weights now are.")
@source_options
@job_options
def command(strict: bool, as_json: bool, **options: Any) -> None:
    """Apply a store's class models to other images. The same command resumes a stopped job."""
    from cosegd.api.starting import start_predict
    from cosegd.engine.summary import raise_if_failed

    summary = start_predict(**options)
    print_summary(summary, as_json=as_json)
    raise_if_failed(summary, strict=strict)
