"""A child that runs one shell command, so that the command and all that it starts end when the child does."""

import subprocess

from gemmharness.process import child


def main() -> None:
    connection, (output,) = child.connect()
    command, folder = connection.recv()
    connection.send(subprocess.call(command, shell=True, cwd=folder, stdout=output, stderr=output))
