"""The options of the subcommands that start a server."""

import argparse

_HIGHEST_PORT = 65535


def add_server_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=_port, metavar="N", help="default: the first free one")
    parser.add_argument(
        "--no-browser", dest="browser", action="store_false", help="only print the address"
    )


def _port(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _HIGHEST_PORT:
        raise argparse.ArgumentTypeError(f"a port is a number from 1 to {_HIGHEST_PORT}")
    return int(text)
