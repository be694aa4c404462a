"""The course as a whole: its notebooks, the learner's workspace, and the tools around them."""
