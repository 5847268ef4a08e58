"""Extraction on the threads of this process."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from camtrap.config import Config
from camtrap.db.media_lookup import open_media_lookup
from camtrap.media.decoder_pool import DecoderPool
from camtrap.models.context_rcnn import Proposer
from camtrap.pipeline.extraction import ExtractionHandler, Extractor
from camtrap.workers.executor import LocalExecutor
from camtrap.workers.supervisor import ThreadSupervisor

# One thread decodes while another runs the model.
_MIN_THREADS = 2


@contextmanager
def open_local_extractor(
    config: Config, proposer: Proposer, *, supervisor: ThreadSupervisor
) -> Iterator[Extractor]:
    """Yield an extractor that runs `proposer` in this process, and decoders in child processes."""
    runtime = proposer.runtime
    thread_count = max(_MIN_THREADS, runtime.worker_count)
    with open_media_lookup(config.state) as lookup_media, closing(DecoderPool()) as decoders:
        handler = ExtractionHandler(
            proposer,
            decode_file=decoders.decode_file,
            gated=config.gate,
            lookup_media=lookup_media,
            supervisor=supervisor,
        )
        # The spare slot keeps a live image from waiting for a long video.
        executor = LocalExecutor(handler, concurrency=thread_count + 1)
        yield Extractor(executor, runtime.name, runtime.batch_size, thread_count)
