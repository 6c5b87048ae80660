"""A child that evaluates what it is sent."""

import os
import subprocess
import sys

from gemmharness.process import child

AT_IMPORT = os.environ.get("COLOUR")


def ask(process, expression):
    process.send(expression)
    return process.receive()


def daemon():
    """The pid of a process that has left our session and lost its parent."""
    return int(subprocess.check_output("setsid sleep 600 >/dev/null & echo $!", shell=True))


def family(depth):
    """Starts a daemon and a line of children that do the same."""
    daemon()
    if depth:
        kept.append(child.Child("obedient"))
        ask(kept[-1], f"family({depth - 1})")


def main():
    connection, shared = child.connect()
    for expression in child.requests(connection):
        connection.send(eval(expression, globals() | {"shared": shared, "sys": sys}))


kept = []
