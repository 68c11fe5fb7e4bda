"""Speed comparisons, baselines, and the scripts behind each table in docs/."""
