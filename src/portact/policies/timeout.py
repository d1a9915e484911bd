"""`timeout`: a run of its own around one try, so that all that the action has started stops with it."""

from __future__ import annotations

from contextlib import suppress

from portact.core.budget import Limits
from portact.core.call import Call, Proceed, raised
from portact.core.output import ActionOutput
from portact.core.run import Run, Stop


class Try(Run):
    """The run around one try, which is no agent's."""


async def timeout(call: Call, proceed: Proceed) -> ActionOutput:
    action, wait = call.action, call._wait
    run, job = Try(Limits(timeout=action.timeout), parent=call._run), wait.job(proceed)
    try:
        with run.entered(), suppress(Stop):
            wait.start(job)
            await wait.within(run, job.future)
    except BaseException as interruption:
        run.stop("error", interruption)
        raise
    finally:
        job.cancel()
        run.finish()
    if not run.abandoned:
        return job.future.result()
    if call._run is not None:
        call._run.check()
    call._timed_out = True
    how = f"timed out after {action.timeout:g} s"
    output = call.failure(f"{action.name} {how}.") if action.read_only else call._unknown(how)
    return raised(output, TimeoutError(how))
