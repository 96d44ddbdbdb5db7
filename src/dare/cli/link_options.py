"""What `view`, `serve` and `record` share to wait for a patient's site."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dare.cli.live_options import Receiving
from dare.cli.options import option_group
from dare.errors import DareError

if TYPE_CHECKING:
    from dare.link import LinkReceiver, ShownFrame
    from dare.store.exam import Exam
    from dare.volume import Volume


@dataclass(frozen=True, kw_only=True)
class Inviting:
    path: Path
    listen: str | None
    valid_for_h: float | None
    steer: bool

    def refuse_scanner(self, address: str | None, receiving: "Receiving | None" = None) -> None:
        """Frames come from the site or from a scanner here, and it is the site that places and masks them."""
        from dare.io.options import ReadOptions

        if address is not None:
            raise DareError(f"Frames come either from {address} or from the site that --invite waits for. Choose one.")
        if receiving and (receiving.image_name or receiving.options != ReadOptions()):
            raise DareError("With --invite, the site places and masks the frames. Give those options to `dare send`.")

    def receiver(
        self,
        into: "Exam | Volume",
        *,
        on_frame: "Callable[[ShownFrame], None]" = lambda _: None,
        on_growth: Callable[[], None] = lambda: None,
    ) -> "LinkReceiver":
        """Start waiting for the site, and say what it needs."""
        from dare.link.invitation import VALID_FOR_H
        from dare.link.receiver import DEFAULT_LISTEN, LinkReceiver

        link = LinkReceiver(
            self.path,
            into,
            listen=self.listen or DEFAULT_LISTEN,
            valid_for_h=VALID_FOR_H if self.valid_for_h is None else self.valid_for_h,
            steer=self.steer,
            on_frame=on_frame,
            on_growth=on_growth,
        )
        typer.echo(
            f"Waiting for the site on {link.address}. Give it {self.path}, which names {link.invitation.address} "
            f"and is valid until {link.invitation.expiry}.",
            err=True,
        )
        return link


def _inviting_options(
    invite: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write this invitation, and wait for `dare send` to use it.")
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where to wait for the site. Default: 127.0.0.1:18950.")
    ] = None,
    valid_for_h: Annotated[float | None, typer.Option(help="How long a new invitation lasts. Default: 24.")] = None,
    steer: Annotated[bool, typer.Option("--steer", help="Send the probe's poses to the site, if it asks too.")] = False,
) -> Inviting | None:
    if invite is not None:
        return Inviting(path=invite, listen=listen, valid_for_h=valid_for_h, steer=steer)
    if listen is not None or valid_for_h is not None or steer:
        raise DareError("--listen, --valid-for-h and --steer are for a link to a site. Name its file with --invite.")
    return None


invites = option_group("inviting", _inviting_options)
"""Decorates a command that has the parameter `inviting: Inviting | None`."""
