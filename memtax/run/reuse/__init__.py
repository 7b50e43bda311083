"""Whether a stored video is still what its model would make.

What you gave memtax generates again. Anything else that the model used asks. `watch` adds to the first, and `ignore`
takes from both.

`guard` records a video's entries, from what the model was `seen` to use and what its strings have `named`. `today`
gives each entry's value now, and `run_values` holds a run to the first that it found. `compare`
applies the rule, and `judge` decides on a stored video.
"""
