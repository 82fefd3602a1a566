import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import reelseek
from encoding import collect
from reelseek.execution.opening import open_executor
from reelseek.execution.ray import actors


@pytest.mark.parametrize("cores", range(1, actors.MAX_CPU_CORES + 1))
def test_a_task_fits_on_any_node_that_is_full_of_actors(cores):
    for node in range(cores, 193, cores):
        assert node % (actors.HELD * cores) >= 2 * actors.TOKEN_CPUS


def test_closing_an_executor_frees_the_threads_that_wait_on_it(cluster):
    with open_executor(cluster.address) as executor, ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(list, executor.map(time.sleep, [8]))
        threading.Timer(0.5, executor.close).start()
        with pytest.raises(reelseek.ReelseekError, match="stopped"):
            waiting.result()


def test_an_item_that_kills_its_workers_takes_no_other_along(cluster):
    class Doubler:
        loads = 0

        def load(self):
            self.loads += 1

        def run(self, batch):
            if 7 in batch:
                os.kill(os.getpid(), signal.SIGKILL)
            return [(item, 2 * item * self.loads) for item in batch]

        def give_up(self, item, reason):
            return [(item, reason)]

    with open_executor(cluster.address) as executor:
        results = collect(executor.start(Doubler(), range(24)), 24)
    assert dict(results) == {item: 2 * item for item in range(24)} | {7: "the worker that held it died 4 times"}


def test_a_new_index_of_only_bad_features_records_them(cluster, tmp_path):
    np.save(tmp_path / "bad.npy", np.full((3, 4), np.nan))
    assert reelseek.Index(tmp_path / "index").add(features=tmp_path / "bad.npy", ray=cluster.address).failed == 1
