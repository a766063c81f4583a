"""Limits this process, and runs the converter that the job names."""

import json
import resource
import sys
from contextlib import suppress
from importlib import import_module

from service.reading.formats.converters.output import Job

job = Job(**json.loads(sys.argv[1]))
for limit, most in (
    (resource.RLIMIT_DATA, job.memory),
    (resource.RLIMIT_CPU, job.seconds),
    (resource.RLIMIT_CORE, 0),
):
    with suppress(ValueError):  # Not every system can limit a process's memory.
        resource.setrlimit(limit, (most, most))
import_module(f"{__package__}.{job.converter}").convert(job)
