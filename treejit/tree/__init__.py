"""The model: the flat tree, an ensemble of them, and what their branches mean. Nothing here learns."""
