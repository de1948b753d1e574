"""deepspeed train.py [CONFIG] [key=value ...]"""

import sys

from posdiff.cli import main
from posdiff.training.stopping import leaving_without_finalising

if __name__ == "__main__":
    with leaving_without_finalising():
        main(["train", *sys.argv[1:]])
