"""OpenIGTLink, as PlusServer and 3D Slicer speak it: recording, replay and the preview server."""

from dare.live.destination import ExamFile
from dare.live.network import Address
from dare.live.poses import PoseSource, Steering
from dare.live.receiver import Frame, FrameReceiver, LostFrame
from dare.live.recorder import Recorder
from dare.live.replay import Replay
from dare.live.server import PreviewServer
from dare.live.tracking import Tracking

__all__ = [
    "Address",
    "ExamFile",
    "Frame",
    "FrameReceiver",
    "LostFrame",
    "PoseSource",
    "PreviewServer",
    "Recorder",
    "Replay",
    "Steering",
    "Tracking",
]
