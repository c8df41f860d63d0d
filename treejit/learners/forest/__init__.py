"""Random forests: CART trees on drawn rows and columns, cut at bin edges."""
