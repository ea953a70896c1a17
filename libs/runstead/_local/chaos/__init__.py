"""The chaos trial: `scenario` draws tickets and faults, `trial` plays them, and `checker` judges the `evidence`."""
