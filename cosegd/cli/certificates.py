"""`cosegd certificates`."""

from pathlib import Path

import click

from cosegd.text import printable


@click.command()
@click.option("--out", required=True, metavar="DIR", help="Existing certificates are kept.")
@click.option("--days", type=click.IntRange(1, 3650), default=365, show_default=True)
def command(out: str, days: int) -> None:
    """Make the certificates for a cluster's mutual TLS."""
    from cosegd.engine.certificates import FILES, write_certificates

    expiry = write_certificates(Path(out).expanduser(), days)
    click.echo(printable(f"Wrote {', '.join(FILES)} to {out}, valid until {expiry:%Y-%m-%d}."))
    click.echo("Whoever can read key.pem can run code on the cluster.")
