"""This is a package so that its tests can share one JupyterLab, which closes after the last."""
