from ..figures.canvas import load_matplotlib

# MONAI imports matplotlib, which would then list the computer's fonts in the home folder.
load_matplotlib()
