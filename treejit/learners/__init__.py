"""A folder for each family of learner, with its kernels."""
