"""The tutorial, followed from its page: files are saved, and commands typed into one shell."""

import os
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from pyrig import COMMAND, PACKAGE, ROOT, stopping, until

# The package and the web server are installed already.
PAGE = (ROOT / "docs/tutorial.md").read_text().partition("\n## Receive\n")[2]
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
PAGES_ADDRESS = "127.0.0.1:8000"
ADDRESS = r"127\.0\.0\.1:\d+"


def fits(shown, printed):
    """`...` stands for any text. The width of columns and the port do not matter."""
    shown, printed = (" ".join(re.sub(ADDRESS, "ADDRESS", it).split()) for it in (shown, printed))
    pattern = ".*".join(re.escape(part.strip()) for part in shown.split("..."))
    return re.fullmatch(pattern, printed)


class Terminal:
    def __init__(self, folder):
        self.folder, self.address, self.turns = folder, PAGES_ADDRESS, 0
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(PACKAGE),
            "UVICORN_PORT": "0",
        }
        self.shell = subprocess.Popen(
            ["bash", "-e"],
            cwd=folder,
            env=environment,
            text=True,
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        self.run(f'oncehook() {{ {shlex.quote(COMMAND)} "$@"; }}\n')

    def run(self, commands):
        """Waits for them, and gives the file that has their output and nobody else's."""
        self.turns += 1
        output, ended = (self.folder / f"{self.turns}.{kind}" for kind in ("output", "ended"))
        commands = commands.replace(PAGES_ADDRESS, self.address)
        typed = f"{{ {commands}}} > {output.name} 2>&1; : > {ended.name}"
        print(typed, file=self.shell.stdin, flush=True)
        until(lambda: ended.exists() or self.shell.poll() is not None, commands)
        assert ended.exists(), output.read_text()
        return output

    def wait_for_the_server(self, shown, output):
        until(lambda: fits(shown, output.read_text()), shown)
        self.address = re.search(ADDRESS, output.read_text())[0]


def test_the_tutorial_books_one_payment_through_a_repeat_and_a_crash(tmp_path):
    terminal = Terminal(tmp_path)
    with stopping(terminal.shell):
        for language, text in BLOCKS:
            if language == "sh":
                output, is_server = terminal.run(text), text.endswith("&\n")
            elif language != "text":
                (tmp_path / re.match(r"# (\S+)\n", text)[1]).write_text(text)
            elif is_server:
                terminal.wait_for_the_server(text, output)
            else:
                assert fits(text, output.read_text()), output.read_text()
    with closing(sqlite3.connect(tmp_path / "books.db")) as books:
        assert books.execute("SELECT * FROM payments").fetchall() == [("in_1", 4200)]
