"""The command line, run inside the test process."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from tests.support.databases import ADMIN_KEY
from whytree.service.cli import main
from whytree.service.cli.errors import ExitStatus


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


class Stream(io.TextIOWrapper):
    def __init__(self, is_terminal):
        super().__init__(io.BytesIO(), "utf-8", newline="", write_through=True)
        self.isatty = lambda: is_terminal


def run_whytree(api, *arguments, is_terminal=False, **environment):
    """A traceback fails the test."""
    out, err = Stream(is_terminal), Stream(is_terminal)
    found = {"WHYTREE_URL": api.url, "WHYTREE_KEY": ADMIN_KEY} | environment
    with (
        mock.patch.dict(os.environ, found),
        mock.patch.object(sys, "argv", ["whytree", *map(str, arguments)]),
        mock.patch.object(sys, "excepthook"),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as ending:
            status = ending.code
    ran = Ran(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
    assert status != ExitStatus.BUG, ran.err
    return ran
