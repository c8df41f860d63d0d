"""The loss after each round, and the rule for stopping early."""

from treejit.runtime import Buffer, Floats, Struct, entry, kernel


class Curve(Struct):
    patience: int  # Rounds without progress before stopping; 0 to run them all.
    tolerance: float  # Progress is a fall by this share of the first loss.
    goes_by_training: bool  # Otherwise the validation loss decides.
    training: Buffer[Floats]  # Summed losses, before each round and after the last.
    validation: Buffer[Floats]
    best_round: int

    @kernel
    def note(self, training: float, validation: float) -> bool:
        """Add the losses after one more round. Returns False if it is time to stop."""
        self.training.extend(1)[0] = training
        self.validation.extend(1)[0] = validation
        so_far = self.validation.span()
        if self.goes_by_training:
            so_far = self.training.span()
        n_rounds = len(so_far) - 1
        if so_far[n_rounds] < so_far[self.best_round] - self.tolerance * abs(so_far[0]):
            self.best_round = n_rounds
        return self.patience == 0 or n_rounds - self.best_round < self.patience


@entry
def note_losses(curve: Curve, training: float, validation: float) -> bool:
    return curve.note(training, validation)
