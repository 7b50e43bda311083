"""Each `project_VERSION/` was set up and run by that release, and `baselines.json` by 0.1.0. Never edit them."""

collect_ignore_glob = ["project_*"]
