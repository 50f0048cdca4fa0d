"""The background process itself.

    python -m whytree.service.background.child NICENESS SOCKET

The settings come on standard input. Over SOCKET comes a further socket for each request. The
process ends when SOCKET closes, so it cannot outlive even a killed server.
"""

import sys

from whytree.service.infra.priority import step_aside

if __name__ == "__main__":
    step_aside(int(sys.argv[1]))  # before the imports, which take a second of CPU

    from whytree.service.background.serving import main

    main(int(sys.argv[2]))
