"""The link between a patient's site and the sonographer: encrypted, compressed, and paced to a poor connection."""

from dare.link.invitation import Invitation
from dare.link.messages import LinkStatus
from dare.link.receiver import LinkReceiver
from dare.link.relay import Conditions, Relay
from dare.link.sender import LinkSender
from dare.link.steering import RemotePose, SteeringServer
from dare.live.shown import ShownFrame

__all__ = [
    "Conditions",
    "Invitation",
    "LinkReceiver",
    "LinkSender",
    "LinkStatus",
    "Relay",
    "RemotePose",
    "ShownFrame",
    "SteeringServer",
]
