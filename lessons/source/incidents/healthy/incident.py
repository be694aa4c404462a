from lab.incidents import Incident


class QuietDay(Incident):
    title = "A quiet day"
    brief = "Nothing is wrong. This is what normal looks like."
    hints = ("There is nothing to find.",)
