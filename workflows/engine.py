"""The thin nipype layer: plain functions as nodes, and failures that keep their cause."""

from __future__ import annotations

import errno
import inspect
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_type_hints

# nipype asks a server for its latest version on import unless these are set first.
os.environ.update(NO_ET="1", NIPYPE_NO_ET="1")

from nipype.interfaces.base import DynamicTraitedSpec, isdefined
from nipype.interfaces.io import IOBase, add_traits
from nipype.pipeline.engine import Node
from niworkflows.engine.workflows import LiterateWorkflow

from .errors import ScanError

CAUSE = "cause.txt"
# Not MultiProc, which waits for ever on a worker that was killed.
PLUGINS = ("SLURM", "SGE", "PBS", "LSF", "OAR", "Condor", "Linear")


class Step(IOBase):  # type: ignore[misc]
    """Calls a function in the node's folder. Its parameters and NamedTuple fields are the ports."""

    input_spec = DynamicTraitedSpec
    output_spec = DynamicTraitedSpec

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        super().__init__()
        self._function, self._folder = function, folder
        add_traits(self.inputs, list(inspect.signature(function).parameters))

    def _add_output_traits(self, base: Any) -> Any:
        return add_traits(base, get_type_hints(self._function)["return"]._fields)

    def _list_outputs(self) -> Any:
        given = {name: value for name, value in self.inputs.get().items() if isdefined(value)}
        try:
            return self._function(**given)._asdict()
        except ScanError as error:
            # nipype keeps only a traceback's text, and may run this on another machine.
            (self._folder / CAUSE).write_text(str(error), encoding="utf-8")
            raise


class ScanGraph(LiterateWorkflow):  # type: ignore[misc]
    """One scan's steps. Each takes its inputs, by name, from the latest step that gave them."""

    def __init__(self, folder: Path, **fixed: Any) -> None:
        super().__init__(name=folder.name, base_dir=str(folder.parent))
        self._folder, self._fixed = folder, fixed
        self._makers: dict[str, Node] = {}
        _configure(self, folder)

    def provide(self, **fixed: Any) -> None:
        """Values for the inputs of steps that are yet to be added."""
        self._fixed |= fixed

    def add(self, function: Callable[..., Any]) -> None:
        node = Node(Step(function, self._folder), name=function.__name__, mem_gb=2.5)
        self.add_nodes([node])
        for port in inspect.signature(function).parameters:
            if port in self._makers:
                self.connect(self._makers[port], port, node, port)
            elif port in self._fixed:
                setattr(node.inputs, port, self._fixed[port])
        self._makers |= dict.fromkeys(get_type_hints(function)["return"]._fields, node)

    def finish(self) -> dict[str, Any]:
        """Run whatever is not done yet, in this process, and return every step's outputs."""
        cause = self._folder / CAUSE
        cause.unlink(missing_ok=True)
        try:
            done = {node.name: node for node in self.run(plugin="Linear").nodes()}
        except RuntimeError as error:
            if cause.exists():
                raise ScanError(cause.read_text(encoding="utf-8")) from error
            for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                if os.strerror(code) in str(error):
                    raise OSError(code, os.strerror(code), str(self._folder)) from error
            raise
        results = {name: node.result.outputs for name, node in done.items()}
        return {port: getattr(results[node.name], port) for port, node in self._makers.items()}


def run_on_cluster(graphs: Sequence[ScanGraph], plugin: str, arguments: Mapping[str, Any]) -> None:
    """Do the graphs' work through a nipype plugin, so that `finish` only has to collect it."""
    folder = Path(graphs[0].base_dir)
    together = LiterateWorkflow(name=folder.name, base_dir=str(folder.parent))
    _configure(together, folder)
    together.config["execution"].update(stop_on_first_crash=False, poll_sleep_duration=1)
    together.add_nodes(graphs)
    # nipype names its jobs after this variable, which a batch job or a container may lack.
    os.environ.setdefault("LOGNAME", "crossdx")
    # A scan that failed there fails again in `finish`, which reports its cause.
    with suppress(RuntimeError):
        together.run(plugin=plugin, plugin_args=dict(arguments))


def _configure(workflow: LiterateWorkflow, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    logging.getLogger("nipype").handlers = [logging.NullHandler()]
    logging.getLogger("nipype").propagate = False
    workflow.config["execution"].update(
        crashdump_dir=str(folder),
        crashfile_format="txt",
        create_report=False,
        remove_unnecessary_outputs=False,
        stop_on_first_crash=True,
    )
