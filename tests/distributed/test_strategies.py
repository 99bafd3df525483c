"""Two replicas give the result of one."""

import contextlib
import functools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tests.distributed import jobs
from tests.problems import GRID

PATIENCE = 300  # seconds


@functools.cache
def alone(job):
    return jobs.outcome(jobs.fit(job, tf.distribute.get_strategy()))


def assert_as_alone(found, job):
    for name, expected in alone(job).items():
        # The band of an unfinished fit comes from a solve that magnifies rounding.
        slack = 1e-3 if name == "rate" and job != "second_order" else 1e-9
        np.testing.assert_allclose(found[job][name], expected, slack, err_msg=f"{job}: {name}")


def assert_physics_as_alone(found):
    np.testing.assert_allclose(found["physics"], jobs.physics(tf.distribute.get_strategy()), 1e-6)


@contextlib.contextmanager
def started(output, stage, **variables):
    command = [sys.executable, "-m", "tests.distributed.jobs", output, stage]
    process = subprocess.Popen(command, cwd=Path(__file__).parents[2], env=os.environ | variables)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def two_workers(folder, stage):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{free.getsockname()[1]}" for free in (a, b)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": i}} for i in range(2)]
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                started(folder / f"{stage}{i}.json", stage, TF_CONFIG=json.dumps(c))
            )
            for i, c in enumerate(configs)
        ]


def test_two_devices(tmp_path):
    with started(tmp_path / "found.json", "devices") as process:
        assert process.wait(PATIENCE) == 0
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["devices"] == ["CPU:0", "CPU:1"]
    for job in jobs.JOBS:
        assert_as_alone(found, job)
    assert_physics_as_alone(found)
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded.predict(GRID)["u"], found["second_order"]["u"], 1e-12)


def test_two_workers_of_which_one_is_killed_and_loses_its_backup(tmp_path):
    with two_workers(tmp_path, "killed") as workers:
        assert workers[1].wait(PATIENCE) == -signal.SIGKILL
        with contextlib.suppress(subprocess.TimeoutExpired):
            workers[0].wait(2)  # it may still be writing its backup
    before = [json.loads((tmp_path / f"before{i}.json").read_text()) for i in range(2)]
    assert before[0] == before[1]
    assert_as_alone(before[0], "adam")
    assert_physics_as_alone(before[0])
    shutil.rmtree(tmp_path / "backup1")
    with two_workers(tmp_path, "resumed") as workers:
        assert [worker.wait(PATIENCE) for worker in workers] == [0, 0]
    for index in range(2):
        found = json.loads((tmp_path / f"resumed{index}.json").read_text())
        assert found["first_epoch"] == 2
        assert found["blocks"] > 0
        assert_as_alone(found, "second_order")
