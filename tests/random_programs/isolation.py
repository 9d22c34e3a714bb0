"""Judge each program in a process of its own, so that a crash or a hang is one more failure."""

import multiprocessing
import os

from tests.random_programs.judge import Difference, judge

_SECONDS = 120
_PRELOADED = ["offloom.driver.compiler", "islpy", __name__]


def judge_apart(path, engines, cache):
    """`cache` must be a private folder, because the cache key leaves out `THREAD_WORK`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_judge, args=(path, engines, cache, writer))
    process.start()
    writer.close()
    try:
        if not reader.poll(_SECONDS):
            return Difference("any", f"no answer in {_SECONDS} seconds", "")
        return reader.recv()
    except EOFError:
        process.join()
        return Difference("any", f"the process ends with status {process.exitcode}", "")
    finally:
        process.kill()
        process.join()
        reader.close()


def _judge(path, engines, cache, writer):
    os.environ["OFFLOOM_CACHE_DIR"] = str(cache)
    # An odd number splits loops unevenly, also on a machine with one core.
    os.environ.setdefault("OMP_NUM_THREADS", "3")
    os.environ.pop("OFFLOOM_DISABLE", None)
    writer.send(judge(path, engines))
