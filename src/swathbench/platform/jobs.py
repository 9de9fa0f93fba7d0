"""What goes into one run and what comes out of it. All of it can be sent to another process."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from swathbench.platform.identity.code import Code
from swathbench.platform.identity.importing import importing_from, importing_sources, noting_other_imports
from swathbench.platform.identity.modules import SourceFile

T = TypeVar("T")


@dataclass(frozen=True)
class Blueprint:
    """How to build a model, an adapter or an adapter's part in training.

    Attributes:
        name: The registered name.
        factory: The plugin's class or function.
        own: Those of its arguments that are options.
        supplied: Those of its arguments that the platform fills in.
        network: Whether it builds an `nn.Module` rather than an estimator.
        code: The plugin's code.
        file: The plugin file, unless the model comes from an installed package.
        root: The folder from which its own module is imported.
        prefix: What its options' names start with among a job's.
    """

    name: str
    factory: Callable[..., Any]
    own: tuple[str, ...]
    supplied: tuple[str, ...]
    network: bool
    code: Code
    file: Path | None
    root: Path | None
    prefix: str = ""

    def build(self, options: Mapping[str, Any], **facts: Any) -> Any:
        """Calls the factory with its own options and the facts that it asks for."""
        own = {name: options[self.prefix + name] for name in self.own}
        return self.factory(**own, **{name: facts[name] for name in self.supplied})


@contextmanager
def importable(blueprints: Sequence[Blueprint]) -> Iterator[list[str]]:
    """Has the imports that plugins make as they run give the sources that were hashed.

    It yields a list that is filled at the end: the plugins' own modules that were imported without having been hashed,
    as when a library imports one by a name from its settings.
    """
    modules, hashed = _modules_of(blueprints), [it for it in blueprints if not it.code.is_declared]
    with ExitStack() as stack:
        for folder in dict.fromkeys(blueprint.file.parent for blueprint in blueprints if blueprint.file):
            stack.enter_context(importing_from(folder))
        stack.enter_context(importing_sources(modules, any(it.code.preloaded for it in blueprints)))
        roots = {it.root or Path.cwd() for it in hashed}
        yield stack.enter_context(noting_other_imports(modules, roots))


def _modules_of(blueprints: Sequence[Blueprint]) -> dict[str, SourceFile]:
    return {name: source for blueprint in blueprints for name, source in blueprint.code.modules.items()}


@dataclass(frozen=True)
class CheckpointFile:
    """A file in a folder or bucket, written every so many seconds. An `optional` one needs no reachable folder."""

    folder: str
    name: str
    every_s: float
    optional: bool


@dataclass(frozen=True)
class Job:
    """One model to train and evaluate.

    Attributes:
        task: The task's name.
        model: How to build the model.
        options: The resolved options, the platform's and the model's own.
        seed: Seeds the weights, the order of the samples and the augmentation.
        data: The dataset as the task hands it to trials.
        split: Which samples serve for what, as the task drew them.
        checkpoint: Where a long training keeps its state, if anywhere.
        adapter: What adapts the model at test time.
        training: What an adapter adds to the model and its loss.
        transductive: That training is given the test images.
        source: The files of a trained model to use instead of training one. A classifier's only completes its run.
        timing: Only measure what that model costs to run.
        wanted: For a search trial, the metrics that it is judged by. It skips costly ones that are not. For a run
            that is completed, `map`, `cost/` or both.
    """

    task: str
    model: Blueprint
    options: Mapping[str, Any]
    seed: int
    data: Any
    split: Any
    checkpoint: CheckpointFile | None = None
    adapter: Blueprint | None = None
    training: Blueprint | None = None
    transductive: bool = False
    source: Mapping[str, bytes] | None = None
    timing: bool = False
    wanted: tuple[str, ...] | None = None

    @property
    def blueprints(self) -> list[Blueprint]:
        """All the plugins that take part."""
        return [it for it in (self.model, self.adapter, self.training) if it]

    @property
    def modules(self) -> dict[str, SourceFile]:
        """The source of their helpers, by name."""
        return _modules_of(self.blueprints)

    def wants(self, *prefixes: str) -> bool:
        """Whether metrics that start so are to be computed."""
        return self.wanted is None or any(name.startswith(prefixes) for name in self.wanted)


@dataclass(frozen=True)
class Epoch:
    """Progress after one pass over the training samples."""

    number: int
    total: int
    loss: float
    score: float
    """The task's main validation metric; higher is better."""


@dataclass
class Result:
    """What a run hands back for the record. A run that failed has the traceback as its `error`."""

    metrics: dict[str, float] = field(default_factory=dict)
    epochs: list[Epoch] = field(default_factory=list)
    precision: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    artifacts: dict[str, bytes] = field(default_factory=dict)
    error: str | None = None
    unhashed: list[str] = field(default_factory=list)
    """The plugins' modules that it imported although they are not in its identity."""


Steps = Generator[Epoch, None, T]
"""Work that pauses after each epoch, so that its caller can show progress or stop it."""
