"""For instructors: the roster, hosted seats, the board and the offline kit."""
