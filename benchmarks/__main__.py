"""Print the whole table, or the topics named: python -m benchmarks [TOPIC...]"""

import sys
from importlib import import_module

TOPICS = (
    "reslicing",
    "scaling",
    "gpu",
    "baselines",
    "commands",
    "reading",
    "simulator",
    "live",
    "touch",
    "following",
    "link",
    "console",
    "quality",
    "calibration",
)

print("| What | Measured | Target | Note |\n|---|---|---|---|")
for topic in sys.argv[1:] or TOPICS:
    for row in import_module(f"benchmarks.{topic}").rows():
        print(row, flush=True)
