"""deepspeed train.py [CONFIG] [key=value ...]"""

import sys

from posdiff.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
