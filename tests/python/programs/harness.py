"""Declares planted programs with their truth, and runs a program in a process of its own."""

import inspect
import os
import sys
from dataclasses import dataclass

PROGRAMS = {}


@dataclass
class Truth:
    verdict: str
    op_type: str | None = None
    call: int | None = None
    line: int | None = None
    is_gradient: bool = False


def planted(verdict, op_type=None, call=None, *, gradient=False, mode="FULL_HEALTH", buffer=-1, **filters):
    def register(program):
        lines, first = inspect.getsourcelines(program)
        line = next((first + at for at, text in enumerate(lines) if text.rstrip().endswith("# cause")), None)
        settings = {"tensor_debug_mode": mode, "circular_buffer_size": buffer, **filters}
        PROGRAMS[program.__name__] = (program, settings, Truth(verdict, op_type, call, line, gradient))
        return program

    return register


def in_fork(program, *arguments):
    """The debugger's state is per process, and importing TensorFlow is slow."""
    if os.fork() == 0:
        program(*arguments)
        sys.exit()
    assert os.wait()[1] == 0
