"""The learner's side: workspace, progress, saved answers, launching JupyterLab, and the doctor."""
