"""A hook that makes a resumed run reproduce an uninterrupted one."""

from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop, Runner, set_random_seed


class EpochSeedHook(Hook):
    """Makes each epoch depend only on the preceding checkpoint."""

    def before_train_epoch(self, runner: Runner) -> None:
        """Seed the random number generators, and restart gradient accumulation.

        Args:
            runner: The runner.
        """
        # Every (epoch, rank) pair of a run has a distinct seed.
        seed = runner.seed + 1 + runner.epoch * runner.world_size + runner.rank
        set_random_seed(seed % 2**32)
        if isinstance(runner.train_loop, EpochBasedTrainLoop):
            # Checkpoints contain no gradients, so none may accumulate past the end of the epoch.
            num_iterations = len(runner.train_dataloader)
            runner.optim_wrapper.initialize_count_status(runner.model, 0, num_iterations)
