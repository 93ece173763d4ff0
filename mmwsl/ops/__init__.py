"""Tensor operations as free functions. This package imports no OpenMMLab package.

Each module's docstring defines the letters that it uses in shapes. Unless a function says
otherwise, boxes are `(x1, y1, x2, y2)` in continuous coordinates.
"""
