"""Edge Boxes (Zitnick and Dollar, ECCV 2014)."""
