import os
from functools import partial

from camtrap.training.parallel import run_jobs


def test_jobs_run_in_other_processes_and_their_results_keep_their_order():
    jobs = [os.getpid, *(partial(pow, base, 2) for base in range(4))]
    process_id, *squares = run_jobs(jobs, worker_count=4)
    assert process_id != os.getpid()
    assert squares == [0, 1, 4, 9]
