"""`faceflow human`: the facial-component study with people as the judges."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from faceflow.errors import InputError

if TYPE_CHECKING:
    from faceflow.human.study import Study

DEFAULT_PARTICIPANTS = 20
LONGEST_CONSENT = 2**20

Url = Annotated[str, typer.Argument(help="The output of a components experiment, or one run in it (URL/runs/ID).")]
Name = Annotated[str, typer.Option(help="Tells apart the studies on one run, such as a pilot and the real one.")]


def register(app: typer.Typer) -> None:
    human = typer.Typer(no_args_is_help=True, help="Let people judge a components run's pairs, and report on them.")
    for command in (serve, report, withdraw):
        human.command()(command)
    app.add_typer(human, name="human")


def serve(
    url: Url,
    participants: Annotated[
        int | None, typer.Option(min=1, max=2000, help="How many numbered links there should be.  [default: 20]")
    ] = None,
    roster: Annotated[
        str | None, typer.Option(help="A table of participant and subject. Nobody is shown their own subject.")
    ] = None,
    pairs: Annotated[int | None, typer.Option(help="Scored pairs a case.  [default: 40]")] = None,
    practice: Annotated[int | None, typer.Option(help="Practice pairs.  [default: 8]")] = None,
    seconds: Annotated[float | None, typer.Option(help="Time to answer.  [default: 2]")] = None,
    cases: Annotated[str | None, typer.Option(help="Cases or regions, with commas.  [default: all]")] = None,
    match: Annotated[
        str | None,
        typer.Option(
            help="Manifest columns on which different-person pairs match same-person pairs, with commas, or 'none'."
            "  [default: all that subjects share]"
        ),
    ] = None,
    consent: Annotated[str | None, typer.Option(help="A text file with your own consent form.")] = None,
    seed: Annotated[int | None, typer.Option(help="Chooses the pairs and their order.  [default: random]")] = None,
    name: Name = "main",
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="Keep it, and the links stay the same.")] = 8765,
    public_url: Annotated[str | None, typer.Option(help="Where participants reach the server, for the links.")] = None,
) -> None:
    """Serve the experiment, and print each participant's link. Run it again to carry on."""
    from faceflow import web
    from faceflow.datasets.text import read_text
    from faceflow.human.roster import numbered_roster, read_roster
    from faceflow.human.run import find_run
    from faceflow.human.server import build_app
    from faceflow.human.study import Study
    from faceflow.locations import resolve

    if roster and participants:
        raise InputError("--roster and --participants both say who takes part. Give one of them.")
    if public_url and not public_url.startswith(("http://", "https://")):
        raise InputError(f"--public-url {public_url!r} is not a web address. Start it with https://.")
    run = find_run(url, name)
    invited = read_roster(resolve(roster), run) if roster else numbered_roster(participants or 0)
    options = {
        "pairs": pairs,
        "practice": practice,
        "seconds": seconds,
        "cases": None if cases is None else cases.split(","),
        "match": None if match is None else match.split(","),
        "consent": consent and "\n".join(read_text(resolve(consent), LONGEST_CONSENT).strip().splitlines()),
        "seed": seed,
    }
    with web.listen(host, port) as listener:
        study = Study.begin_or_resume(run, name, options)
        study.invite(invited or numbered_roster(0 if study.invited else DEFAULT_PARTICIPANTS))
        if not web.is_private(listener):
            print(f"Warning: the faces and links cross the network unencrypted from {host}. Put a TLS proxy in front.",
                  file=sys.stderr)  # fmt: skip
        _announce(study, (public_url or web.address(listener)).rstrip("/"))
        web.serve(build_app(study), listener)


def _announce(study: "Study", address: str) -> None:
    settings, participants = study.settings, study.participants
    if repeated := study.repeated_pictures:
        print(f"Note: the run is small for this many pairs, so {repeated} pictures stand in more than one.")
    print(
        f"Run {study.run.id}, cases {', '.join(settings.cases)}: {settings.pairs} pairs a case after "
        f"{settings.practice} for practice, {settings.seconds:g} s each, seed {settings.seed}.\n"
        f"Different-person pairs are matched on: {', '.join(settings.match) or 'no column'}.\n"
        f"Answers are kept in {study.records.url}. Hand out the links in this order, one to each person:"
    )
    width = max((len(participant.name) for participant in participants), default=0)
    for participant in participants:
        print(f"  {participant.name:<{width}}  {address}/p/{study.token(participant)}")
    if not any(participant.subjects for participant in participants):
        print("These links may show any test subject. Anyone who is one of them needs a link from --roster.")
    print(f"Serving on {address}. Ctrl-C stops; the same command carries on.", flush=True)


def report(
    url: Url,
    answers: Annotated[
        list[str] | None,
        typer.Option(help="Report on this table of answers instead of the served ones. Repeat it for several files."),
    ] = None,
    out: Annotated[str | None, typer.Option("--out", "-o", help="A folder.  [default: beside the answers]")] = None,
    name: Name = "main",
) -> None:
    """Compare people between the cases and with the computer, and export their answers as CSV."""
    from faceflow.human.reporting import write_report
    from faceflow.human.run import find_run
    from faceflow.report.wording import typed

    run = find_run(url, name)
    written = write_report(run, name, answers or [], out)
    print(f"Study {name!r} on run {run.id}.", *map(typed, written.finding), sep="\n")
    if written.url:
        print(f"Report: {written.url}/report.html\nAnswers: {written.url}/answers.csv")


def withdraw(
    url: Url,
    participant: Annotated[str, typer.Argument(help="The name beside the link.")],
    name: Annotated[
        str | None, typer.Option(help="The study.  [default: the only one that has this participant]")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """End a participant's link, delete their answers for good, and write the report again without them."""
    from faceflow.human.reporting import write_report
    from faceflow.human.run import find_run, study_of_participant
    from faceflow.human.session import Session
    from faceflow.human.study import Study
    from faceflow.report.wording import counted

    name = study_of_participant(url, participant) if name is None else name
    run = find_run(url, name)
    if not (study := Study.find(run, name)):
        raise InputError(f"{run.url} has no study named {name!r}. Check the URL and --name.")
    leaving = study.named(participant)
    answers = counted(Session(study, leaving).count_answers(), "answer")
    whose = f"{answers} of {participant} in study {name!r} on run {run.id}"
    if not yes:
        typer.confirm(f"End the link, and delete the {whose} for good?", abort=True)
    study.withdraw(leaving)
    print(f"Ended the link, and deleted the {whose}.", flush=True)
    print(f"{participant} is withdrawn, and no longer in {write_report(run, name).url}. Delete your own copies too.")
