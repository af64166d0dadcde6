"""Whether each input arrives as it should, over many stays. No score reads anything from here.

`inputs` says what a chart holds, and `check` sets a sample of stays against a reference. `doctor`
takes the open ICU data as its reference. `monitor`, and `watch` in the running service, take the
site's own past.
"""
