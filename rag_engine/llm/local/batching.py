"""Runs a local model's generations on one thread, several at a time."""

import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

MAX_BATCH = 8
MAX_BATCH_TOKENS = 4096
MAX_LENGTH_SPREAD = 48
"""CTranslate2 reads a batch's prompts in one pass only up to the shortest, and the rest a token at a time."""
GATHER_SECONDS = 0.02
"""How long a batch waits for the other candidates of its turn."""
RELEASE_SECONDS = 1.0


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    top_p: float = 1.0


@dataclass(eq=False)
class Job:
    prompt: list[str]
    max_tokens: int
    sampling: Sampling
    deliver: Callable[[int | Exception | None], None]
    """Called on the generating thread with each token id, then with None or the error that ended the job."""
    generated: int = 0
    over: bool = False
    """Set by the caller too, when it no longer wants the reply."""

    def end(self, error: Exception | None = None) -> None:
        if not self.over:
            self.over = True
            self.deliver(error)


class Batcher:
    """Generating is bound by memory bandwidth, so a few replies together take little longer than one."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator
        self._lock = threading.Lock()
        self._jobs: list[Job] = []
        self._thread: threading.Thread | None = None

    def submit(self, job: Job) -> None:
        with self._lock:
            self._jobs.append(job)
            if self._thread is None:
                # Not a daemon: Python must not shut down under CTranslate2's callback. It ends with its last job.
                self._thread = threading.Thread(target=self._work, name="local-model", daemon=False)
                self._thread.start()

    def stop(self, error: Exception) -> None:
        """Ends every job, and waits for the step in progress."""
        with self._lock:
            jobs, thread = list(self._jobs), self._thread
        for job in jobs:
            job.end(error)
        if thread:
            thread.join()

    def _work(self) -> None:
        time.sleep(GATHER_SECONDS)
        while batch := self._next_batch():
            failure = None
            try:
                self._generate(batch)
            except Exception as error:
                failure = error
            for job in batch:
                job.end(failure)

    def _next_batch(self) -> list[Job]:
        with self._lock:
            self._jobs = [job for job in self._jobs if not job.over]
            if not self._jobs or _exiting():
                self._thread = None
                return []
            batch = self._jobs[:1]
            for job in self._jobs[1:]:
                if _go_together([*batch, job]):
                    batch.append(job)
            return batch

    def _generate(self, batch: list[Job]) -> None:
        def step(result: Any) -> bool:
            job = batch[result.batch_id]
            if not job.over:
                job.generated += 1
                job.deliver(result.token_id)
                if result.is_last or job.generated >= job.max_tokens:
                    job.end()
            return job.over or _exiting()

        released = threading.Event()
        weakref.finalize(step, released.set)
        sampling = batch[0].sampling
        self._generator.generate_batch(
            [job.prompt for job in batch],
            # Each job stops itself; this only has to be out of the way.
            max_length=max(len(job.prompt) + job.max_tokens for job in batch),
            include_prompt_in_result=False,
            sampling_topk=0 if sampling.temperature else 1,
            sampling_topp=sampling.top_p,
            sampling_temperature=sampling.temperature or 1.0,
            callback=step,
        )
        # CTranslate2's thread lets go of the callback a moment after it answers, and aborts if Python is gone by then.
        del step
        released.wait(RELEASE_SECONDS)


def _go_together(jobs: list[Job]) -> bool:
    lengths = [len(job.prompt) for job in jobs]
    return (
        len(jobs) <= MAX_BATCH
        and sum(lengths) <= MAX_BATCH_TOKENS
        and max(lengths) - min(lengths) <= MAX_LENGTH_SPREAD
        and len({job.sampling for job in jobs}) == 1
    )


def _exiting() -> bool:
    return not threading.main_thread().is_alive()
