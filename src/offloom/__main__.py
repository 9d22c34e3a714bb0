"""`python -m offloom` is the `offloom` command."""

from offloom.cli.main import main

if __name__ == "__main__":
    main(prog_name="offloom")
