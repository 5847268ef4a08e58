"""The long-lived threads of `run` and `serve`, which factory.py wires together.

An image passes through these modules, in this order:

1. scanner.py finds it in a source directory (watcher.py says when), or recorder.py saves it
   from a stream.
2. queue.py holds it until a thread is free.
3. local_extraction.py passes it to pipeline/extraction.py, which decodes it and computes proposals.
4. committer.py passes those in batches to pipeline/persistence.py, which stores them and has
   pipeline/scoring.py store provisional detections.
5. finalization_scheduler.py has pipeline/finalization.py make those detections final.
"""
