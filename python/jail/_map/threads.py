"""The executor that `map` uses when it is given none."""

import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class Threads:
    """Up to one thread for each CPU that this process may use.

    Python does not exit before a `ThreadPoolExecutor` has run all that is queued, so after a
    Ctrl-C in the caller's loop it would carry on with every job that was submitted ahead.
    """

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[Any], Any], Any] | None]
        self._calls = queue.SimpleQueue()
        self._started = 0
        self._most = len(os.sched_getaffinity(0))

    def submit(self, function: Callable[[Any], Any], argument: Any, /) -> Future[Any]:
        """Have a thread call the function."""
        if self._started < self._most:
            threading.Thread(target=self._work, name="jail-map", daemon=True).start()
            self._started += 1
        future: Future[Any] = Future()
        self._calls.put((future, function, argument))
        return future

    def close(self) -> None:
        """Have each thread end once nothing is queued."""
        for _ in range(self._most):
            self._calls.put(None)

    def _work(self) -> None:
        for future, function, argument in iter(self._calls.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(argument))
                except BaseException as error:
                    future.set_exception(error)
