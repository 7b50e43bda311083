"""Fetching the paper's results, the datasets and the baselines' weights from Hugging Face."""
