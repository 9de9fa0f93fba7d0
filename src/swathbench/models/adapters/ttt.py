"""TTT-SOD's test-time training: Huang, Fang and Tian, IEEE TGRS 2024, doi:10.1109/TGRS.2024.3504845.

The paper's steps, rate and mode were not available. Ours are one Adam step at 1e-5 on each batch of a stream, with
batch statistics. With the stored statistics, reconstruction gains next to nothing, and at larger rates it harms.
"""

from torch import Tensor, nn

from swathbench.models.adapters._learning import Learner, OptimizerName, Rate, StepCount, lacks_encoder
from swathbench.models.adapters._norms import use_batch_statistics
from swathbench.platform.plugins import adapter
from swathbench.platform.saliency.adaptation import Adapter
from swathbench.platform.saliency.loss import resized


@adapter("ttt", version=1, space={"lr": {"loguniform": [1e-6, 1e-3]}, "steps": {"choice": [1, 2, 5]}})
class TestTimeTraining(Adapter):
    """Trains the encoder and the reconstruction decoder to reconstruct the test images (Huang et al. 2024).

    Args:
        lr: The learning rate.
        steps: For each batch.
        optimizer: SGD has no momentum.
        batch_statistics: Normalise by each batch's statistics, not by the stored ones.
    """

    def __init__(
        self,
        model: nn.Module,
        lr: Rate = 1e-5,
        steps: StepCount = 1,
        optimizer: OptimizerName = "adam",
        batch_statistics: bool = True,
    ) -> None:
        super().__init__(model)
        if batch_statistics:
            use_batch_statistics(model)
        self._path = nn.Sequential(model.get_submodule("encoder"), model.get_submodule("reconstructor"))
        self._learner, self._steps = Learner(model, self._path.parameters(), optimizer, lr), steps

    @staticmethod
    def lacks(model: nn.Module) -> str | None:
        """See `Adapter`."""
        if not isinstance(getattr(model, "reconstructor", None), nn.Module):
            return "a `reconstructor` module that turns the output of its `encoder` back into the image"
        return lacks_encoder(model)

    def update(self, images: Tensor) -> None:
        """See `Adapter`."""
        self._learner.descend(lambda: nn.functional.l1_loss(resized(self._path(images), images), images), self._steps)
