"""`agentsim playground`: the gallery of demo agents as a web page."""

import argparse

from agentsim.cli.serving import add_server_arguments
from agentsim.playground.servers import serve_playground

NAME = "playground"
HELP = "Serve a gallery of demo agents, for visitors who write no code."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_server_arguments(parser)
    parser.add_argument(
        "--base-url", default="/", metavar="PATH", help="the prefix that a proxy serves it under"
    )


def run(options: argparse.Namespace) -> int:
    base_url = f"/{options.base_url.strip('/')}/".replace("//", "/")
    serve_playground(port=options.port, browser=options.browser, base_url=base_url)
    return 0
