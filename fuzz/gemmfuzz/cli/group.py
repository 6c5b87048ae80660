import click

from gemmfuzz.cli import diff, doctor, generate, import_, init, known, replay, report, repro, run, selftest, shrink
from gemmfuzz.findings.command import version


def _show_version(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        click.echo(f"gemmfuzz {version('gemmfuzz')}")
        context.exit()


@click.group(
    commands=[
        *(run.run, replay.replay, shrink.shrink, diff.diff, repro.repro, known.known, report.report),
        *(init.init, import_.import_, generate.generate, selftest.selftest, doctor.doctor),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.option("--version", is_flag=True, expose_value=False, callback=_show_version, help="Show the version.")
def gemmfuzz() -> None:
    """Finds the sizes and strides at which a matrix multiply breaks.

    Exit status: 0 nothing failed; 1 something failed; 2 bad usage or input; 3 could not test; 4 an error in gemmfuzz.
    """
