import sys

from faceindex.cli.main import console

if __name__ == "__main__":
    sys.exit(console())
