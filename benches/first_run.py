"""The README's first command, with nothing downloaded yet."""

import os
from pathlib import Path

from timing import figure, lakehouse, project, timed

NAME = "`demo --target local`, on an empty cache"

with project():
    os.environ["LAKEHOUSE_CACHE"] = str(Path("cache").resolve())
    with timed(NAME):
        lakehouse("demo", "--target", "local")
    print(f"\n| {NAME} | {figure(NAME)} |")
