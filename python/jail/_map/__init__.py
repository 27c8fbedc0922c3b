"""Runs many commands, each in a fresh jail, on this machine or on others."""

from .job import Job, JobResult
from .schedule import map

__all__ = ["Job", "JobResult", "map"]
