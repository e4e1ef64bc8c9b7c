"""Agreement among readers, on one case or a cohort, and its report."""
