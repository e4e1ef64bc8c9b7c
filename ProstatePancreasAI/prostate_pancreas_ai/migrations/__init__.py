"""Earlier releases' files into today's. Nothing else knows an earlier release.

Each module shares a layer with the folder that calls it. pyproject.toml lists them.
"""
