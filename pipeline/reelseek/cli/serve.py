"""Define the `serve` command's arguments, and run it."""

import json
from argparse import Namespace

from reelseek.cli.common import DONE, Command, add_grounding, given
from reelseek.cli.terminal import complain
from reelseek.errors import ReelseekError


def add_commands(command: Command) -> None:
    """Add the command, which sets `run` to its function."""
    parser = command("serve", "search and watch in a browser, and answer programs over HTTP")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8300, metavar="N", help="default 8300; 0 takes any free port")
    parser.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="also answer to this name; may repeat"
    )
    parser.add_argument("--no-token", action="store_true", help="let every user of this machine in; loopback only")
    add_grounding(parser, threshold=False)
    parser.set_defaults(run=serve)


def serve(arguments: Namespace) -> int:
    from reelseek.cli.commands import open_index

    try:
        from reelseek.web.server import Server
    except ModuleNotFoundError as error:
        raise ReelseekError(f"serve needs an extra: pip install 'reelseek[web]' ({error})") from error

    index = open_index(arguments)
    server = Server(
        str(index.path), **given(arguments, "host", "port", "allow_host", "no_token", "ground", "ground_top")
    )
    if arguments.json:
        print(json.dumps({"url": server.url, "token": server.made_token, "link": server.link}), flush=True)
    else:
        complain(f"Serving {index.path} at {server.link}\nPress Ctrl-C to stop.")
    server.run()
    return DONE
