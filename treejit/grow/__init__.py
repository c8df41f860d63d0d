"""The grower that single trees and forests share, with CART's search, pruning and cross-validation."""
