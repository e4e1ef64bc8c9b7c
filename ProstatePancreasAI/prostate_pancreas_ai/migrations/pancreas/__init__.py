"""The pipelines that only run the pancreas models that users trained with releases up to 0.3.0."""

EARLIER_PIPELINES = {
    "find-then-outline": ".migrations.pancreas.find_then_outline.FindThenOutline",
    "gland-contrast": ".migrations.pancreas.gland_tumor.GlandTumor",
    "slice-search": ".migrations.pancreas.slice_search.SliceSearch",
    "inside-box": ".migrations.pancreas.inside_box.InsideBox",
}
"""For the registry, which looks for each module from its own folder."""
