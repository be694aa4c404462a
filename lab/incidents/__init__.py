"""A small running shop, what an incident in it is made of, and the duties that a repair must keep."""

from lab.incidents.dead_ends import silence
from lab.incidents.duties import expect_once
from lab.incidents.incident import Health, Incident, PostMortem, requirement
from lab.incidents.pages import Page, Pages
from lab.incidents.shop import ARRIVAL, START, SUBSCRIBERS, Shop, fail

__all__ = [
    "ARRIVAL",
    "START",
    "SUBSCRIBERS",
    "Health",
    "Incident",
    "Page",
    "Pages",
    "PostMortem",
    "Shop",
    "expect_once",
    "fail",
    "requirement",
    "silence",
]
