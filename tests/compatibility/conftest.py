"""Each `project_VERSION*/` was run by that release, and `baselines.json` was made by 0.1.0. Never edit them."""

collect_ignore_glob = ["project_*"]
