"""`python -m tests.schemas.pin VERSION` copies the shipped schemas to released/VERSION/.

Run it for each release. Rewrite a version's copies only while that version is unreleased.
"""

import argparse
import shutil
from pathlib import Path

import towpath.schemas

SHIPPED = Path(towpath.schemas.__file__).parent / "avro"
RELEASED = Path(__file__).parent / "released"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version")
    print(shutil.copytree(SHIPPED, RELEASED / parser.parse_args().version, dirs_exist_ok=True))
