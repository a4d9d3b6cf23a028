"""Makes SIGTERM and SIGHUP unwind a command as Ctrl-C does, so that its servers stop and its folders go."""

import contextlib
import signal
from collections.abc import Iterator
from types import FrameType

SIGNALLED_STATUS = 128  # plus the signal's number, as shells report it


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    received: list[int] = []

    def interrupt(number: int, frame: FrameType | None) -> None:
        if received:  # supervisors often signal both a process and its group; the second must not cut the cleanup short
            return
        received.append(number)
        # Inside an event loop, the handler of SIGINT cancels the main task instead of raising in an arbitrary one.
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    # One that is ignored, as under nohup, stays so.
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(SIGNALLED_STATUS + (received[0] if received else signal.SIGINT)) from None
    finally:
        for number in numbers if not received else ():
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """A signal raises KeyboardInterrupt here: also inside an event loop, and where a shell has SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def until_signalled() -> Iterator[None]:
    """For a command whose normal end is a signal."""
    with contextlib.suppress(KeyboardInterrupt), interruptible():
        yield
