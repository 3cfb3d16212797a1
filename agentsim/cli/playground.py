"""`agentsim playground`: the gallery of demo agents as a web page."""

import argparse

from agentsim.cli.serving import add_server_arguments
from agentsim.playground.servers import serve_playground

NAME = "playground"
HELP = "Serve a gallery of demo agents, for visitors who write no code."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_server_arguments(parser)


def run(options: argparse.Namespace) -> int:
    serve_playground(port=options.port, browser=options.browser)
    return 0
