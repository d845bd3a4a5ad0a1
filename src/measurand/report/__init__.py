"""Views of a result: the terminal and the HTML report."""
