"""The entry point of a `WorkerProcess`'s child. `process.py` describes the protocol."""

import faulthandler
import logging
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Iterator

from camtrap.workers.process import RemoteFailure


def serve_requests() -> None:
    """Answer each request on stdin, until the parent closes it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not corrupt the responses.
    # The parent logs stderr, so warnings and the stack of a native crash reach its log.
    logging.basicConfig(format="%(name)s: %(message)s")
    faulthandler.enable()

    items: Iterator[object] = iter(())
    while True:
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            if request is not None:
                function, arguments = request
                items = function(*arguments)
            response = next(items, None)
        except Exception as error:  # The parent logs it.
            response = RemoteFailure(type(error).__name__, traceback.format_exc().rstrip())
        pickle.dump(response, responses, pickle.HIGHEST_PROTOCOL)
        responses.flush()


if __name__ == "__main__":
    serve_requests()
