"""Visualizations, reports and output files of predictions, without torch or OpenMMLab imports."""
