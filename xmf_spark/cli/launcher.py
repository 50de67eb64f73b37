"""How the program was started, which decides its default config and how it spells commands."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from xmf_spark.disk import path_exists


@dataclass(frozen=True)
class Launcher:
    jobs_folder: Path | None = None
    """Where the submitted script lies; None for the `xmf` command."""

    @property
    def default_config(self) -> Path:
        """The current folder's, or else the checkout's."""
        own = Path("conf", "xmf.toml")
        return (
            own if path_exists(own) or self.jobs_folder is None else self.jobs_folder.parent / own
        )

    def command(self, job: str, *arguments: str) -> str:
        """A command for the user's shell. Spark's options are left out: they may hold secrets."""
        if self.jobs_folder is None:
            return shlex.join(["xmf", job, *arguments])
        script = self.jobs_folder / f"{job}.py"
        if script.is_relative_to(Path.cwd()):
            script = script.relative_to(Path.cwd())
        # spark-submit.sh leaves its own name here.
        submit = os.environ.get("XMF_SUBMIT", "spark-submit")
        return shlex.join([submit, str(script), *arguments])
