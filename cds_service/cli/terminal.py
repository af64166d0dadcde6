"""Writing what came from users' files to a terminal."""

import click


def remark(line: str) -> None:
    click.echo(printable(line), err=True)


def printable(text: str) -> str:
    """A file's own text must not move the cursor or recolour the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
