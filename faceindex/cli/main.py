"""The `faceindex` command."""

import gc
import io
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
lazy import json
lazy import logging

from faceindex.cli.parser import Invocation, make_parser, parse_arguments
from faceindex.errors import FaceIndexError
from faceindex.system.allocator import keep_freed_memory
lazy from faceindex import api
lazy from faceindex.cli.demo import demo
lazy from faceindex.cli.display.render import render
lazy from faceindex.cli.jobs import run
lazy from faceindex.cli.written import written_result
lazy from faceindex.index import Index
lazy from faceindex.server.serving import serve
lazy from faceindex.system.paths import unsigned

_FAILED = 1
_MISUSED = 2
_INTERRUPTED = 130
_USUAL_COLLECTION = gc.get_threshold()
_S3_PACKAGES = ("botocore", "aiohttp")
# These commands go on past an input that they cannot read. Its result names it under this key.
_INPUT_KEYS = {"query": "query", "scan": "scene"}


def console() -> int:
    """Run `main` in a process of its own, which is tuned to start and end quickly."""
    gc.set_threshold(200_000, 20, 20)  # Imports make many objects and no garbage.
    for name in ("OPENCV_FOR_THREADS_NUM", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")  # Our own threads fill the cores.
    sys.setswitchinterval(0.001)  # A thread that has decoded its photo need not wait long for the GIL.
    keep_freed_memory()
    status = main()
    if status == _INTERRUPTED:
        sys.stdout.flush()
        os._exit(status)  # Python would wait for a long task that is still running.
    gc.freeze()  # Spares the last collection, of everything.
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. An expected error is one line on standard error."""
    parser = make_parser()
    invocation = parse_arguments(parser, sys.argv[1:] if arguments is None else arguments)
    if invocation is None:
        parser.print_help()
        return _MISUSED
    _set_up_output()
    try:
        if invocation.command == "serve":
            return _serve(invocation)
        return _print_results(invocation, _results(invocation))
    except KeyboardInterrupt:
        return _fail("interrupted; run the command again to go on", _INTERRUPTED)
    except BrokenPipeError:
        # The reader, such as `head`, has enough. Python must not fail as it flushes the rest.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (FaceIndexError, OSError, MemoryError) as error:
        return _fail(str(error) or type(error).__name__)
    except Exception as error:
        # Such as missing credentials, or an endpoint that does not answer.
        package = type(error).__module__.partition(".")[0]
        if package in _S3_PACKAGES:
            return _fail(f"S3: {error}")
        raise


def _set_up_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # Names survive any locale.
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("faceindex: warning: %(message)s"))
    logging.getLogger("faceindex").handlers = [handler]


def _serve(invocation: Invocation) -> int:
    """Print the server's address once it answers, and go on until Ctrl-C."""
    server = serve(*invocation.operands, **invocation.keywords)
    gc.set_threshold(*_USUAL_COLLECTION)  # It runs for days, and must not hoard garbage.
    if invocation.as_json:
        print(json.dumps({"url": server.url, "token": server.token}), flush=True)
    else:
        print(f"Open {server.page}\nAnyone who has that address has the index. Ctrl-C stops it.", flush=True)
    try:
        server.wait()
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _function_of(command: str) -> Callable[..., object]:
    if command == "demo":
        return demo
    if command == "run":
        return run
    return getattr(api, command)


def _results(invocation: Invocation) -> Iterable[Mapping[str, object]]:
    """Call the command's function, and return the results that are printed one after another."""
    function = _function_of(invocation.command)
    returned = function(*invocation.operands, **invocation.keywords)
    if isinstance(returned, Index):
        return [written_result(returned)]
    if isinstance(returned, dict):
        return [returned]
    if invocation.command == "find" and not invocation.as_json:
        return [{"faces": returned}]  # As one table.
    assert isinstance(returned, Iterable)
    return returned


def _print_results(invocation: Invocation, results: Iterable[Mapping[str, object]]) -> int:
    input_key = _INPUT_KEYS.get(invocation.command)
    failures = []
    for result in results:
        if invocation.as_json:
            print(json.dumps(result, ensure_ascii=False, allow_nan=False))
        else:
            print(render(invocation.command, result))
        if input_key and "error" in result:
            failures.append(f"{result[input_key]}: {result['error']}")
    sys.stdout.flush()

    if not failures:
        return 0
    more = f" (and {len(failures) - 1:,} more)" if len(failures) > 1 else ""
    return _fail(failures[0] + more)


def _fail(cause: str, status: int = _FAILED) -> int:
    one_line = " ".join(cause.splitlines())
    print(f"faceindex: {unsigned(one_line)}", file=sys.stderr)
    return status
