"""`hier-select review`: the review page with a server, a project folder, and a model that refits.

The page's templates and scripts are in `review/`, since the page that is one file shares them.
"""
