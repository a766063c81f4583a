"""Lets `python -m service` stand for `woodlot`."""

from service.cli import app

if __name__ == "__main__":
    app(prog_name="woodlot")
