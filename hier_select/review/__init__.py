"""`hier-select review`: the review page with a server, a project folder, and a model that refits.

A `Project` holds the rows, the labels and the decisions, and a `Learner` keeps its model up to
date. `Api` joins the two for the page, whose templates and scripts are in output/page/.
"""
