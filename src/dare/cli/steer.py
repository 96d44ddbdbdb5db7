"""`dare study steer`"""

from pathlib import Path
from typing import Annotated

import typer

from dare.cli.options import Device
from dare.cli.terminal import progress_bars
from dare.cli.view import NoBrowser, Port, serve_console


def command(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The study's folder, with a log for each participant.")
    ],
    participant: Annotated[
        int, typer.Option(min=1, max=9999, help="Count from 1. It sets the order of the rounds.")
    ] = 1,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Sets the patient, the targets and the orders.")] = 0,
    repeats: Annotated[int, typer.Option(min=1, max=20, help="Rounds for each of the 8 conditions.")] = 2,
    scripted: Annotated[
        bool, typer.Option("--scripted", help="Try the study out with a scripted operator in place of a person.")
    ] = False,
    port: Port = 0,
    no_browser: NoBrowser = False,
    device: Device = "auto",
) -> None:
    """Have a participant find target images under delay, with and without the preview."""
    import logging

    from dare.console.hub import Hub
    from dare.console.server import Console
    from dare.steering_study.log import PERSON, SCRIPTED, SteeringLog
    from dare.steering_study.page import StudyPage
    from dare.steering_study.patient import swept_patient
    from dare.steering_study.scripted import ScriptedOperator
    from dare.steering_study.site import StudySite
    from dare.steering_study.sitting import Sitting, open_log

    logging.getLogger("dare.live").setLevel(logging.ERROR)  # The link is made anew whenever the round trip rises.
    wanted = SteeringLog(operator=SCRIPTED if scripted else PERSON, participant=participant, seed=seed, repeats=repeats)
    path, log = open_log(output, wanted)
    with progress_bars():
        exam, scanner = swept_patient(seed)
    site = StudySite(exam, scanner)
    if scripted:
        with site.running(lambda: None), progress_bars():
            ScriptedOperator(sitting := Sitting(path, log, site, scanner)).do_all_rounds()
    else:
        page, title = StudyPage(), f"Steering study, participant {participant}"
        hub = Hub(exam, title, device=device, site=site, follow_patient=False)
        with Console(port, routes=page.routes) as console, hub:
            page.show(sitting := Sitting(path, log, site, scanner), exam.snapshot)
            serve_console(console, hub, no_browser)
    going_on = " Give the same command to go on." if sitting.current else ""
    typer.echo(f"{path} holds {len(log.rounds)} of {len(sitting.rounds)} rounds.{going_on}")
