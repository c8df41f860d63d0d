"""What C5.0 adds to C4.5: boosting, costs, winnowing and rule sets."""
