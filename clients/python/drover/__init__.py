"""A client for Drover, and in `drover.task`, helpers for training code."""

from . import task
from .client import Client
from .connection import Error
from .work import Checkpoint, Experiment, Failed, Job

__all__ = ["Checkpoint", "Client", "Error", "Experiment", "Failed", "Job", "task"]
