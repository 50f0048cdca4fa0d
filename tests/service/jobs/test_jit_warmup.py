"""A worker compiles every kernel before it takes a job."""

import subprocess
import sys

SCRIPT = """
import sys
from numba.core.dispatcher import Dispatcher
from whytree.service.worker.jit_warmup import warm_up

warm_up()
modules = [module for name, module in sys.modules.items() if ".core.kernels." in name]
for module in modules:
    for name, function in vars(module).items():
        if isinstance(function, Dispatcher) and function.py_func.__qualname__ != name:  # a kernel
            print(name, bool(function.signatures))
"""


def test_the_warm_up_leaves_no_kernel_for_a_job_to_compile():
    """In a new process, where no other test has loaded one."""
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    loaded = dict(map(str.split, output.splitlines()))
    assert "grow" in loaded
    assert [name for name, is_loaded in loaded.items() if is_loaded != "True"] == []
