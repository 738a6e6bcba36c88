"""`python -m histowarp`."""

from histowarp.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
