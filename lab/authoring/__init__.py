"""For authors: starting a course, and building its notebooks."""
