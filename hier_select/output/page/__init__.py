"""The HTML review page, and the view of records in a notebook."""
