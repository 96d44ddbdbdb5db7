"""The command line, from start to exit."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import dare
from benchmarks.table import Row, timed
from benchmarks.workload import planes_near, standard_sweep
from dare.io.formats.sequence_writer import write_sweep
from dare.io.tables.pose_writer import write_pose_table


def rows():
    sweep = standard_sweep()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def seconds(arguments, repeats=1, cache="cache"):
            environment = {**os.environ, "NUMBA_CACHE_DIR": str(folder / cache)}
            command = [Path(sys.executable).with_name("dare"), *arguments.split()]
            keywords = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
            return np.median([timed(lambda: subprocess.run(command, **keywords))[1] for _ in range(repeats)])

        dare.reconstruct(sweep, device="cpu").save(folder / "exam.dare")
        write_sweep(folder / "sweep.igs.mha", sweep)
        write_pose_table(folder / "at.csv", planes_near(sweep.image_to_world, 500))
        one = "reslice exam.dare --overwrite"
        yield Row("`dare --help`", seconds("--help", 5), "s", at_most=0.3)
        yield Row("`dare reslice`, one pose, first run", seconds(one), "s", at_most=20, note="compiles")
        yield Row("`dare reslice`, one pose", seconds(one, 5), "s", at_most=1.5)
        yield Row("`dare reslice`, 500 poses", seconds(f"{one} --at at.csv"), "s", note="three PNG files each")
        yield Row(
            "`dare reslice --method dare`, first run", seconds(f"{one} --method dare"), "s", at_most=20, note="compiles"
        )
        yield Row("`dare reconstruct`", seconds("reconstruct sweep.igs.mha -o new.dare --overwrite", 3), "s")
        yield Row("`dare info`", seconds("info exam.dare", 3), "s")
        yield Row("`dare demo`, first run", seconds("demo", cache="empty"), "s", at_most=60, note="compiles")
