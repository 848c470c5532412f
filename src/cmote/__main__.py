"""`python -m cmote`."""

from cmote.cli import main

if __name__ == "__main__":
    main()
