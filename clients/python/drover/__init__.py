"""A client for Drover, and in `drover.task`, helpers for training code."""

from . import task
from .client import Client
from .connection import Error
from .sweeps import Int, Log, Uniform
from .work import Array, Checkpoint, Experiment, Failed, Job

__all__ = [
    "Array",
    "Checkpoint",
    "Client",
    "Error",
    "Experiment",
    "Failed",
    "Int",
    "Job",
    "Log",
    "Uniform",
    "task",
]
