"""The recipes by name. This file needs no torch."""

# Recipes that run the training loop: the module, and the default steps unless the recipe works them out.
RECIPES = {
    "prostate-zones": ("prostate_zones", 5000),
    "prostate-vit": ("prostate_vit", None),
    "pancreas-organ": ("pancreas.organ", 4000),
    "pancreas-tumor": ("pancreas.tumor", 2000),
    "pancreas-meita": ("pancreas.meita", 700),
    "hadamard-bias": ("hadamard_bias", 2500),
    "tissue-autoencoder": ("tissue_autoencoder", 10000),
    "prostate-hbr": ("prostate_hbr", 500),
    "prostate-hbr-simulated": ("prostate_hbr_simulated", 500),
}
# Recipes that score patches: the features, the learner, augmented copies of each sample, and a title.
PATCH_RECIPES = {
    "prostate-findings": ("intensity", "logistic", 0, "Logistic regression on ADC, high b and zone"),
    "texture-svm": ("texture", "svm", 1, "SVM on texture"),
    "texture-bayes": ("texture", "bayes", 1, "Naive Bayes on texture"),
    "texture-tree": ("texture", "tree", 1, "Decision tree on texture"),
    "texture-rusboost": ("texture", "rusboost", 1, "RUSBoost on texture"),
    "findings-vit": ("vit", "head", 1, "ViT-Base/16"),
    "findings-swin": ("swin", "head", 1, "Swin"),
    "findings-ensemble": ("", "mean", 0, "The mean of several models"),
    "findings-hbr": ("pixels", "hbr", 2, "Single-slice HBR-Net-18"),
}
PATCH_STEPS = 200
CLASSIFIER_TITLES = {recipe: entry[3] for recipe, entry in PATCH_RECIPES.items()} | {
    "prostate-hbr": "HBR-Net-18 on tissue maps",
    "pancreas-meita": "MEITA, for the pancreas",
}
STARTS_PRETRAINED = ("findings-vit", "findings-swin", "findings-ensemble", "pancreas-meita")
# Recipes that can start from a model's weights: the default steps, and the learning rate.
FINE_TUNING = {"prostate-zones": (600, 8e-4), "pancreas-organ": (600, 6e-4), "pancreas-tumor": (400, 4e-4)}

# The folder, inside a fine-tuned pancreas model's, of the tumor model that follows it.
SECOND_STAGE = "tumor"
CHECKPOINT_NAME, CACHE_NAME, CURVE_NAME = "checkpoint.pt", "prepared", "learning_curve.csv"
